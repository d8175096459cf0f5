"""The old home of `linx.services.backends`."""
