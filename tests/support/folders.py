"""Making folders of files, and comparing them."""


def lay_out(root, *names, **texts):
    """A name that ends in `/` is a folder. A file holds its own name unless `texts` has it."""
    for name, text in ({name: name for name in names} | texts).items():
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def contents(root, *, without=()):
    """Each file's bytes, and None for each folder, but for those under the `without` names."""
    return {
        str(path.relative_to(root)): path.read_bytes() if path.is_file() else None
        for path in root.rglob("*")
        if path.relative_to(root).parts[0] not in without
    }
