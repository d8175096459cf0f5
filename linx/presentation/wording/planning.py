"""What is asked and shown before a run, as `key: (English, Chinese)`."""

WORDS = {
    # Questions
    "ask.meant": (
        'Did you mean the command `{command} {meant}`? Answer no to use "{word}" as text. [y/N] ',
        "你是想运行 `{command} {meant}` 吗？回答“否”则把“{word}”当作文字。[y/N] ",
    ),
    "ask.doubtful": (
        'Is "{word}" (1) a new project folder or (2) text? ',
        "“{word}”是（1）新项目目录，还是（2）文字说明？",
    ),
    "ask.repo": ("Path of the repo: ", "请输入项目仓库路径："),
    "ask.docs": ("Path of the development docs: ", "请输入开发文档路径："),
    "ask.pick": ("Number or path: ", "请输入编号或路径："),
    "ask.which.repo": ("Which repo?", "要处理哪个项目仓库？"),
    "ask.which.docs": ("Which development docs?", "要使用哪份开发文档？"),
    "ask.which.engine": ("Which engine should do the work?", "请选择执行引擎："),
    "ask.engine": ("Number or name: ", "请输入编号或名称："),
    "ask.engine.recommended": ("{engine} (recommended: {reason})", "{engine}（推荐：{reason}）"),
    "ask.switch": (
        "The host is {host}, and the engine would be {engine}. Use {engine}? [y/N] ",
        "当前宿主是 {host}，执行引擎将是 {engine}。确认使用 {engine}？[y/N] ",
    ),
    "ask.conflict": (
        "The project conflicts with the docs.\n  1. continue: build on it as it is\n  2. rebuild: "
        "move it to a backup and start anew\n  3. cancel",
        "现有项目与开发文档冲突。\n  1. 继续：在现有项目上开发\n  2. 重建：把现有内容移入备份，"
        "重新开始\n  3. 取消",
    ),
    "ask.conflict.pick": ("Number [3]: ", "请输入编号 [3]："),
    "ask.sandbox.about": (
        "linx can confine agents and checks to the project, hide your home from them, and limit "
        "their network. Your answer is kept in config.toml, and holds for Sessions too.",
        "linx 可以把 agent 和验证命令限制在项目内，对它们隐藏你的主目录，并限制其网络。"
        "你的回答会保存在 config.toml 中，对会话同样生效。",
    ),
    "ask.sandbox": ("Use the sandbox? [y/N] ", "是否使用沙箱？[y/N] "),
    "sandbox.not_remembered": (
        "Your answer holds for this run only: {error}",
        "你的回答仅对本次运行有效：{error}",
    ),
    "ask.start": ("Start? [y/N] ", "是否开始执行？[y/N] "),
    "ask.approval": ("Allow it? [y/N] ", "是否允许？[y/N] "),
    "ask.approval.terminal": (
        "Allow it? [y/N] ({allow_session} = for this Session, {allow_always} = always here, "
        "{refuse} REASON = say why not) ",
        "是否允许？[y/N]（{allow_session} = 本次会话内允许，{allow_always} = 在此始终允许，"
        "{refuse} 原因 = 拒绝并说明）",
    ),
    "ask.retry": ("Press Enter to retry now. ", "按回车立即重试。"),
    "ask.again": ("That is not one of the choices.", "这不是可选项，请重新输入。"),
    "unanswered": (
        "The input ended without an answer, so nothing was run. {remedy}",
        "输入已结束，未得到回答，没有执行任何任务。{remedy}",
    ),
    "remedy.meant": (
        "Run `{command} {meant}`, or pass the word with --text.",
        "请运行 `{command} {meant}`，或用 --text 传入这个词。",
    ),
    "remedy.doubtful": (
        "Say --repo {word} for a new project, or --text {word} for text.",
        "新项目请用 --repo {word}，文字说明请用 --text {word}。",
    ),
    "remedy.repo": ("Name the repo with --repo DIR.", "请用 --repo 指定项目仓库。"),
    "remedy.docs": ("Name the docs with --docs PATH.", "请用 --docs 指定开发文档。"),
    "remedy.engine": (
        "Name the engine with --engine ({engines}).",
        "请用 --engine 指定引擎（{engines}）。",
    ),
    "remedy.switch": (
        "Add --confirm-engine to use {engine}.",
        "确认使用 {engine} 请加 --confirm-engine。",
    ),
    "remedy.conflict": (
        "Add --keep-existing or --rebuild-existing.",
        "请加 --keep-existing（保留）或 --rebuild-existing（重建）。",
    ),
    "remedy.start": ("Add -y to start this plan.", "要执行此计划请加 -y。"),
    "conflict.unattended": (
        "The project conflicts with the docs, and -y does not decide that. {remedy}",
        "现有项目与开发文档冲突，-y 不能代为决定。{remedy}",
    ),
    "cancelled": ("Cancelled. No task was run.", "已取消，没有执行任何任务。"),
    "dry_run": ("Dry run: no task was run.", "仅预览（--dry-run），没有执行任何任务。"),
    "rebuilt": (
        "The old project is in {folder}. `{command} restore` brings it back.",
        "原项目已移至 {folder}。运行 `{command} restore` 可恢复。",
    ),
    "restored": ("Restored {repo} from its backup.", "已从备份恢复 {repo}。"),
    "restored.replaced": (
        "What it replaced is in {folder}; restoring again goes back.",
        "被替换的内容在 {folder}；再次恢复即可换回。",
    ),
    # Why a path or an engine was chosen
    "reason.argument": ("named in the command", "由命令参数指定"),
    "reason.new_project": ("a new project; it does not exist yet", "新项目，目录尚不存在"),
    "reason.git_root": ("the git root of the current folder", "当前目录所在的 git 仓库"),
    "reason.current_folder": ("the current folder", "当前目录"),
    "reason.only_project": ("the only project in this folder", "此目录下唯一的项目"),
    "reason.around_docs": ("the project that holds the docs", "文档所在的项目"),
    "reason.path_in_docs": (
        "the only project whose path the docs give",
        "文档中唯一给出路径的项目",
    ),
    "reason.name_in_docs": ("the only neighbour that the docs name", "文档中唯一提到的相邻项目"),
    "reason.saved": ("saved in project.json", "project.json 中保存的文档"),
    "reason.docs_folder": ("the only docs folder", "唯一的文档目录"),
    "reason.only_doc": ("the only doc at the top level", "顶层唯一的文档"),
    "reason.issue": ("a copy of the issue", "议题的副本"),
    "issue.read": ("Issue: {title} ({url})", "议题：{title}（{url}）"),
    "issue.closed": ("The issue is closed.", "该议题已关闭。"),
    "issue.left_out": (
        "Comments by {names} are left out, as they are not known to have write access.",
        "未采用 {names} 的评论，因为无法确认其有写入权限。",
    ),
    "issue.held": (
        "Its author has no write access, and has changed or added to it since it was last read. "
        "That is left out. To take it, run this once without -y.",
        "议题作者没有写入权限，且在上次读取后修改或补充了内容，这部分未被采用。"
        "如需采用，请不带 -y 运行一次。",
    ),
    "reason.project_default": ("this project's default", "项目默认引擎"),
    "reason.project_last": ("last used in this project", "此项目上次使用"),
    "reason.user_default": ("your default", "你的默认引擎"),
    "reason.user_last": ("you used it last", "你上次使用"),
    "reason.host": ("it is the host", "当前宿主"),
    "reason.first": ("the first that is installed", "第一个可用的引擎"),
    "confidence.high": ("high", "高"),
    "confidence.medium": ("medium", "中"),
    # The sheet
    "row": ("{label}: {text}", "{label}：{text}"),
    "sheet.title": ("Plan for {project}", "执行确认单：{project}"),
    "sheet.found": (
        "{path} ({reason}; confidence {confidence})",
        "{path}（{reason}；把握：{confidence}）",
    ),
    "label.branch": ("Branch", "分支"),
    "label.pull_request": ("Pull request", "拉取请求"),
    "label.every_task": ("Every task", "全部任务"),
    "label.done_when": ("Done when", "验收标准"),
    "label.the_gate": ("Gate", "门禁"),
    "sheet.branch": ("{branch}, from commit {commit}", "{branch}，起始提交 {commit}"),
    "sheet.unborn": ("{branch}, with no commit yet", "{branch}，尚无提交"),
    "sheet.detached": ("none (detached HEAD)", "无（HEAD 已分离）"),
    "sheet.on_branch": ("{docs} on {branch}", "{branch} 分支上的 {docs}"),
    "sheet.done": ("{task} (done)", "{task}（已完成）"),
    "sheet.gate": ("{whose}; it runs {when}", "{whose}；{when}运行"),
    "sheet.gate.yours": ("your own commands", "你自己的命令"),
    "sheet.gate.proposed": (
        "proposed by the analysis, as you named none",
        "你未指定，由分析建议",
    ),
    "sheet.gate.at.task": (
        "at the start, before each task is accepted, and on the final files",
        "在开始时、每个任务验收前以及最终文件上",
    ),
    "sheet.gate.at.end": ("at the start and on the final files", "在开始时和最终文件上"),
    "sheet.gate.none": (
        "none, so only each task's own checks guard your code. Name one with --gate.",
        "无，只有各任务自己的验证命令把关。可用 --gate 指定。",
    ),
    "sheet.source.analysis": ("a new analysis", "本次分析"),
    "sheet.source.saved": (
        "the saved plan; docs, request and files are unchanged",
        "已保存的计划；文档、要求和文件均未改变",
    ),
    "sheet.source.resumed": ("an unfinished run, which goes on", "未完成的运行，将接着执行"),
    "sheet.source.pull": ("the branch's last run, which goes on", "该分支的上一次运行，将接着执行"),
    "sheet.match.compatible": ("the project fits the docs", "项目与文档相符"),
    "sheet.match.conflict": ("the project conflicts with the docs", "项目与文档冲突"),
    "sheet.match.uncertain": (
        "unclear whether the project fits the docs",
        "无法确定项目与文档是否相符",
    ),
    "sheet.risk": (
        "tasks of any risk are run; the highest here is {risk}",
        "不按风险等级暂停；本计划最高为 {risk}",
    ),
    "sheet.retries": (
        "strategies a task: {strategies}; attempts at each: {attempts}; closing analyses: {passes}",
        "每个任务 {strategies} 种策略，每种 {attempts} 次尝试；收尾复核最多 {passes} 轮",
    ),
    "sheet.stop": (
        "ends when all is accepted, no task is ready, or recovery is spent",
        "全部验收通过、没有可执行任务或恢复次数用尽时停止",
    ),
    "sheet.minutes": ("stops after {minutes:g} minutes", "{minutes:g} 分钟后停止"),
    "sheet.tokens": ("stops after {tokens:,} tokens", "用完 {tokens:,} 个 token 后停止"),
    "sheet.jobs": (
        "{jobs} tasks side by side, in git worktrees",
        "在 git worktree 中并行执行 {jobs} 个任务",
    ),
    "sheet.worktree": ("set-up of each worktree: {command}", "每个 worktree 的准备命令：{command}"),
    "sheet.copy": ("copied into each worktree: {globs}", "复制到每个 worktree：{globs}"),
    "sheet.commit": ("one commit for each accepted task", "每个通过验收的任务提交一次"),
    "sheet.free": (
        "allowed: edits in the repo and ordinary commands; analysis and review only read",
        "允许：修改仓库内文件、运行普通命令；分析和复核只读",
    ),
    "sheet.sandbox.off": (
        "off: agents and checks run as you (see --sandbox)",
        "关闭：agent 和验证命令以你的身份运行（见 --sandbox）",
    ),
    "sheet.sandbox.copy": (
        "agents, set-up and checks write only to a copy of the project, with its own dependencies",
        "agent、准备命令和验证命令只能写入项目的副本，副本有自己的依赖",
    ),
    "sheet.sandbox.in_place": (
        "agents and checks write only to your folder; without git they get no copy of it",
        "agent 和验证命令只能写入你的目录；没有 git 就没有副本",
    ),
    "sheet.sandbox.hidden": (
        "your home is hidden, and the network reaches only the model and your package registries",
        "你的主目录被隐藏，网络只能访问模型和你的软件包源",
    ),
    "sheet.sandbox.listed": ("listed under [sandbox]: {listed}", "[sandbox] 中列出的：{listed}"),
    "sheet.asks.confined": (
        "needs approval: publishing, secrets files, and any other host",
        "需要批准：发布、访问密钥文件，以及访问其他主机",
    ),
    "sheet.asks": (
        "needs approval: pushing, publishing, sudo, git commands that change your branch, index or "
        "stash or discard work, and writing outside the repo or into .git/ or .helloloop/",
        "需要批准：推送、发布、sudo、改动分支、暂存区、stash 或丢弃改动的 git 命令，"
        "以及写入仓库之外、.git/ 或 .helloloop/",
    ),
    "sheet.remote": (
        "a request waits {wait} for your answer, which you can give in `linx web`",
        "每个请求最多等待 {wait}，你可以在 `linx web` 中答复",
    ),
    "sheet.remote.parked": (
        "meanwhile its task is parked in a git worktree, and other tasks go on",
        "等待期间，该任务暂存在 git worktree 中，其他任务继续执行",
    ),
    "sheet.remote.in_place": (
        "meanwhile the other tasks wait too, as tasks run in your folder",
        "任务在你的目录中执行，因此等待期间其他任务也要等",
    ),
    "sheet.allow": ("also allowed: {rules}", "另外允许：{rules}"),
    "sheet.deny": ("always refused: {rules}", "始终拒绝：{rules}"),
    "note.no_git": (
        "Without git there are no checkpoints: all files are unprotected.",
        "没有 git 就没有检查点：所有文件都不受保护。",
    ),
    "note.ignored_files": (
        "Files that git ignores are unprotected: no checkpoint holds them.",
        "被 git 忽略的文件不受保护：检查点不包含它们。",
    ),
    "note.in_place": (
        "What you edit here during a task is shelved with it if it fails. --jobs 2 keeps your "
        "edits apart.",
        "任务期间你在此目录的修改，会在任务失败时一并搁置。--jobs 2 可将两者分开。",
    ),
    "note.ignored": ("Ignored in policy.json: {names}", "已忽略 policy.json 中的设置：{names}"),
    "note.untested": (
        "No check, so reviewed, not tested: {names}",
        "没有验证命令，仅复核、未经测试：{names}",
    ),
    "note.claimed": (
        "Marked done without proof, and verified first: {names}",
        "标记为完成但没有证据，将先验证：{names}",
    ),
    "note.by_path": (
        "Too large for the prompt, so the engine is told to read them itself: {names}",
        "文档过大，无法放入提示词，将由引擎自行阅读：{names}",
    ),
    "note.skipped": ("Not read as docs: {names}", "未作为文档读取：{names}"),
    "note.weakened": ("Starting confirms this edit: {edit}", "开始执行即确认此项修改：{edit}"),
    "note.gate_removed": (
        "Starting takes this command out of the gate: {command}",
        "开始执行即从门禁中去掉此命令：{command}",
    ),
    "note.gate_held": (
        "Your settings no longer have this command, and it stays in the gate. To drop it, name "
        "the gate that you want and answer this sheet yourself: {command}",
        "设置中已没有此命令，但它仍留在门禁中。要去掉它，请指定想要的门禁并亲自确认本单：{command}",
    ),
    "note.docs_edited": (
        "The docs changed while this run was going. Starting confirms them as they are now.",
        "文档在本次运行期间有改动。开始执行即确认其当前内容。",
    ),
    "note.repeated": (
        "Named by the analysis, but done by an earlier run and not done again: {names}",
        "分析再次提到，但此前的运行已完成，不再重做：{names}",
    ),
    "note.set_aside": (
        "The unfinished run of {place} is set aside (not done: {names}). Run those docs there "
        "again to go on with it.",
        "{place} 的未完成运行将被搁置（未完成：{names}）。回到那里再次运行这些文档即可继续。",
    ),
    "note.half_done": (
        "The half-done work of {names} is shelved.",
        "{names} 做到一半的改动将被搁置。",
    ),
    "note.conflict": (
        "A run needs a choice: --keep-existing, or --rebuild-existing, which moves the project to "
        "a backup.",
        "执行前需要选择：--keep-existing（保留），或 --rebuild-existing（把项目移入备份后重建）。",
    ),
    "notice.gate_edited": (
        "your settings no longer have these commands of the gate, which bind until you confirm a "
        "sheet without them: {detail}",
        "设置中已没有这些门禁命令；在你亲自确认不含它们的确认单之前，它们仍然有效：{detail}",
    ),
    "notice.backlog_restored": (
        "the tasks went from {detail} during the run, and were written back. Check the settings "
        "beside it.",
        "运行期间 {detail} 中的任务消失，已重新写入。请检查同目录下的设置。",
    ),
    "edit.removed": ("{id} was removed", "{id} 已被删除"),
    "edit.weakened": ("{id} lost {names}", "{id} 去掉了 {names}"),
    "more": ("{names} and {count} more", "{names} 等，另有 {count} 项"),
    "none": ("none", "无"),
    "counts": (
        "{total} in all, {done} done, {pending} pending, {in_progress} in progress, {failed} "
        "failed, {blocked} blocked",
        "共 {total}，已完成 {done}，待处理 {pending}，进行中 {in_progress}，失败 {failed}，阻塞 "
        "{blocked}",
    ),
}
