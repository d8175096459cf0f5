"""What is said of a run on a branch and in its commits, as `key: (English, Chinese)`."""

WORDS = {
    "sheet.own_branch": (
        "the work goes to the branch {branch} alone; your folder, index and HEAD stay as they are",
        "改动只提交到分支 {branch}；你的目录、暂存区和 HEAD 保持不变",
    ),
    "sheet.hooks": (
        "the repo's commit hooks, if it has any, run before each commit",
        "如仓库有提交钩子，每次提交前都会运行",
    ),
    "note.uncommitted_left_out": (
        "Apart from the docs and the loop's settings, your uncommitted changes play no part.",
        "除开发文档和 loop 设置外，你未提交的改动不参与本次运行。",
    ),
    "note.commits_left_out": (
        "{branch} lacks {number} of the commits that you have checked out. To build on them, "
        "merge them into it first, or name a new branch.",
        "{branch} 缺少你当前检出的 {number} 个提交。要在其基础上开发，请先合并进去，或另选新分支。",
    ),
    "branch.result": (
        "The commits are on {branch}. See them with `git log {branch}`.",
        "提交在分支 {branch} 上，可用 `git log {branch}` 查看。",
    ),
    "branch.others": (
        "There are runs on branches: {names}. For one of those, add --branch NAME.",
        "这些分支上另有运行：{names}。要查看其中之一，请加上 --branch 分支名。",
    ),
    "undo.on_branch": (
        "That is commit {commit} on the branch. No history was rewritten.",
        "这是分支上的提交 {commit}，未改写历史。",
    ),
    "phase.hooks": ("running the repo's hooks", "正在运行仓库的钩子"),
    "fault.hook_refused": ("not accepted: a commit hook refused it", "未验收：被提交钩子拒绝"),
    # A commit's body
    "commit.criteria": ("Done when:", "验收标准："),
    "commit.checks": ("Checks:", "检查："),
    "commit.gate": ("Gate:", "门禁："),
    "commit.check.fixed": (
        "`{command}` failed before, and passes",
        "`{command}` 之前失败，现已通过",
    ),
    "commit.check.passes": ("`{command}` passes", "`{command}` 通过"),
    "commit.check.red": ("`{command}` fails, as it did before", "`{command}` 与之前一样未通过"),
    "commit.tests": (" ({passed} passed, {failed} failed)", "（{passed} 项通过，{failed} 项失败）"),
    "commit.more": ("and {count} more", "另有 {count} 项"),
    "commit.review": ("An agent's review: {summary}", "智能体审查：{summary}"),
    "commit.strength.proven": (
        "Proven: the checks fail without this change and pass with it.",
        "已证实：没有此改动时检查失败，有此改动时通过。",
    ),
    "commit.strength.checked": (
        "Checked, not proven: the checks do not show that this change is needed.",
        "已检查，未证实：检查未能表明此改动是必需的。",
    ),
    "commit.strength.reviewed": ("Reviewed only: it has no check.", "仅经审查：没有检查命令。"),
    "commit.strength.unknown": ("How strong the evidence is was not measured.", "未衡量证据强度。"),
}
