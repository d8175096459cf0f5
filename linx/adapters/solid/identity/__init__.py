"""Who the person is: nobody, or a WebID with its login in `$SOLID_HOME/auth/`."""
