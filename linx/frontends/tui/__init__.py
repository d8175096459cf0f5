"""The full screen: it draws events and routes keys."""
