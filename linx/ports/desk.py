"""The name and the import path that `EditorServices` had in 0.1.0."""

from linx.ports.editor import EditorServices

Desk = EditorServices
