"""The one way from a Task to proven work, and the one scheduler, for the loop and Symphony."""
