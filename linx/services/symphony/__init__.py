"""Symphony: the Secretary hands objectives to workers, down the one delivery path."""
