"""A Solid Pod as the remote copy of the local store, and the login that opens it.

A write goes down these steps, and a read comes up them:

1. `pod.py` is the RemotePod port. It groups records by document, and retries when another writer
   gets in between.
2. `rdf/` turns records into triples and back, and knows which document each belongs in.
3. `turtle.py` turns triples into text. It parses with rdflib, which `turtle_reader.py` adapts and
   which is loaded only when a document is read.
4. `resources.py` speaks HTTP: it lists containers, reads documents and sends N3 Patches.

`identity/` logs in, and signs each of those requests. `export.py` uses steps 2 and 3 to write and
read the same layout in a folder.

Other programs write to the same documents. So a write patches only the triples that differ, and a
read passes over what it does not know.
"""
