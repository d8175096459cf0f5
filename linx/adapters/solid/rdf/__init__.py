"""The one mapping between records and RDF, in the form that the LinX App and xpod read."""
