import pytest

from linx.adapters.system.folders import LocalFolders
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import MAX_DOCS, PROMPT_BUDGET, DiscoveryFailed, DiscoverySource
from linx.services.setup.discovery import Discovery
from tests.support.folders import lay_out

SHOP = ("shop/.git/", "shop/docs/plan.md", "shop/src/cart.py", "shop/README.md")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "home" / "我的 code"


@pytest.fixture
def saved():
    return []


@pytest.fixture
def discovery(tmp_path, saved):
    return Discovery(LocalFolders(tmp_path / "home"), tmp_path / "home", lambda repo: saved)


@pytest.mark.parametrize(
    ("files", "cwd", "paths", "repo", "docs"),
    [
        (SHOP, "shop/src", [], "shop git_root", "shop/docs docs_folder"),
        (SHOP, "shop/docs", [], "shop git_root", "shop/docs current_folder"),
        (SHOP, ".", ["shop/src"], "shop argument", "shop/docs docs_folder"),
        (SHOP, ".", ["shop/docs/plan.md"], "shop around_docs", "shop/docs/plan.md argument"),
        (SHOP, "shop", [".", "./", "docs"], "shop argument", "shop/docs argument"),
        (SHOP, "shop", ["~/我的 code/shop"], "shop argument", "shop/docs docs_folder"),
        (SHOP, "shop", ["../new", "docs"], "new new_project", "shop/docs argument"),
        (("a/go.mod", "a/Docs/x.MD"), "a", [], "a current_folder", "a/Docs docs_folder"),
        (("a/go.mod", "a/设计/x.rst"), "a", [], "a current_folder", "a/设计 docs_folder"),
        (("a/src/", "a/P.txt", "a/AGENTS.md"), "a", [], "a current_folder", "a/P.txt only_doc"),
        (("a/go.mod", "plan.md"), ".", [], "a only_project", "plan.md only_doc"),
        (("spec/plan.md",), "spec", ["../new"], "new new_project", "spec current_folder"),
        (("../.git/", "a/src/", "a/x.md"), "a", [], "a current_folder", "a/x.md only_doc"),
    ],
)
def test_repo_and_docs_are_found(discovery, root, files, cwd, paths, repo, docs):
    target = discovery.find(str(lay_out(root, *files) / cwd), paths)

    found = [f"{each.path} {each.source}" for each in (target.repo, *target.docs)]
    assert found == [f"{root}/{repo}", f"{root}/{docs}"]
    assert (target.repo.source == "new_project") == (not (root / repo.split()[0]).exists())


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("Build it in `{root}/b`.", DiscoverySource.PATH_IN_DOCS),
        ("改 `b/` 的 `x`", DiscoverySource.NAME_IN_DOCS),
    ],
)
def test_docs_alone_can_name_their_project(discovery, root, text, source):
    lay_out(root, "a/.git/", "b/.git/", **{"docs/plan.md": text.format(root=root)})

    found = discovery.find(str(root), ["docs"]).repo

    assert (found.path, found.source, found.confidence) == (str(root / "b"), source, "medium")


def test_saved_docs_come_before_a_docs_folder(discovery, root, saved):
    saved.append("README.md")

    target = discovery.find(str(lay_out(root, *SHOP) / "shop"))

    assert target.doc_paths == (str(root / "shop/README.md"),)


@pytest.mark.parametrize(
    ("files", "item", "candidates"),
    [
        (("a/.git/", "b/.git/", "plan.md"), "repo", ["a", "b"]),
        ((".git/", "docs/a.md", "doc/b.md"), "docs", ["doc", "docs"]),
        ((".git/", "a.md", "b.md"), "docs", ["a.md", "b.md"]),
        ((".git/", "AGENTS.md", "requirements.txt"), "docs", []),
    ],
)
def test_only_the_missing_item_is_asked_for(discovery, root, files, item, candidates):
    with pytest.raises(DiscoveryFailed) as caught:
        discovery.find(str(lay_out(root, *files)))

    assert caught.value.item == item
    assert caught.value.candidates == tuple(str(root / name) for name in candidates)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["shop", "./other"], "Two paths name the repo"),
        (["shop/docs", "shop/README.md"], "Two paths name the docs"),
        (["./missing.md"], "do not exist"),
        (["~"], "too wide"),
    ],
)
def test_wrong_paths_are_refused(discovery, root, paths, cause):
    with pytest.raises(BadInput, match=cause):
        discovery.find(str(lay_out(root, *SHOP)), paths)


def read(discovery, root, **texts):
    return discovery.read_docs(str(lay_out(root / "docs", **texts).parent), ["docs"])


def test_a_doc_saved_on_windows_reads_like_a_clean_one(discovery, root):
    clean = read(discovery, root, **{"需求 1.md": "# 商店\nTotal\n"})

    assert read(discovery, root, **{"需求 1.md": "\ufeff# 商店\r\nTotal\r\n"}) == clean
    assert read(discovery, root, **{"需求 1.md": "# 商店\nTotals\n"}).digest != clean.digest


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_a_doc_in_another_encoding_is_named(discovery, root, encoding):
    with pytest.raises(BadInput, match=r"old\.txt is not UTF-8"):
        read(discovery, root, **{"old.txt": "a 商店".encode(encoding)})


def test_a_doc_too_large_for_the_prompt_is_handed_over_by_path_and_not_cut(discovery, root):
    docs = read(discovery, root, **{"a.md": "x" * (PROMPT_BUDGET + 1), "b.md": "small"})

    assert docs.by_path == ("docs/a.md",)
    assert "- docs/a.md" in docs.as_prompt() and "small" in docs.as_prompt()
    assert "xx" not in docs.as_prompt()


def test_files_that_are_not_read_are_listed(discovery, root, tmp_path):
    lay_out(root, "docs/")
    (root / "docs/link.md").symlink_to(lay_out(tmp_path, "private.md") / "private.md")

    docs = read(discovery, root, **{"a.md": "a", "b.pdf": "b", ".DS_Store": b"\xff"})

    assert [doc.path for doc in docs.files] == ["docs/a.md"]
    assert docs.skipped == ("docs/b.pdf", "docs/link.md")


def test_empty_docs_and_too_many_are_refused(discovery, root):
    with pytest.raises(BadInput, match="no text to work from"):
        read(discovery, root, **{"a.md": " \n"})
    with pytest.raises(BadInput, match="the limit is 2,000"):
        read(discovery, root, **{f"{n}.md": "x" for n in range(MAX_DOCS)})
