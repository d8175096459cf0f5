"""Every sentence, as `key: (English, Chinese)`, from the first question to the last mail."""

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
        "Allow it? [y/N] (s = for this Session, a = always here, n REASON = say why not) ",
        "是否允许？[y/N]（s = 本次会话内允许，a = 在此始终允许，n 原因 = 拒绝并说明）",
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
    "sheet.afar": (
        "a request waits {wait} for your answer, which you can give in `linx web`",
        "每个请求最多等待 {wait}，你可以在 `linx web` 中答复",
    ),
    "sheet.afar.parked": (
        "meanwhile its task is parked in a git worktree, and other tasks go on",
        "等待期间，该任务暂存在 git worktree 中，其他任务继续执行",
    ),
    "sheet.afar.in_place": (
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
    # Labels
    "label.repo": ("Repo", "项目仓库"),
    "label.docs": ("Docs", "开发文档"),
    "label.request": ("Your request", "补充要求"),
    "label.reading": ("Read as", "要求理解"),
    "label.host": ("Host", "当前宿主"),
    "label.engine": ("Engine", "执行引擎"),
    "label.model": ("Model", "模型"),
    "label.payer": ("Paid by", "付费方式"),
    "label.source": ("Plan from", "计划来源"),
    "label.match": ("Match", "项目匹配"),
    "label.progress": ("Progress", "当前进度"),
    "label.implemented": ("Already there", "已实现"),
    "label.remaining": ("Remaining", "待完成"),
    "label.tasks": ("Tasks", "任务统计"),
    "label.first": ("First task", "首个任务"),
    "label.upcoming": ("Up next", "接下来"),
    "label.obstacles": ("Held up", "当前阻塞"),
    "label.constraints": ("Constraints", "约束"),
    "label.checks": ("Checks", "验证命令"),
    "label.limits": ("Limits", "停止与重试"),
    "label.boundary": ("Boundary", "权限边界"),
    "label.sandbox": ("Sandbox", "沙箱"),
    "label.notes": ("Take note", "注意"),
    "label.state": ("State", "状态"),
    "label.holder": ("Process", "进程"),
    "label.running": ("At work", "正在执行"),
    "label.next": ("Next task", "下一任务"),
    "label.until": ("Waiting until", "等待至"),
    "label.last": ("Last result", "最近结果"),
    "label.proven": ("Proven in this run", "本次已证实"),
    "label.checked": ("Checked, not proven", "检查通过、未经证实"),
    "label.reviewed": ("Reviewed, not tested", "仅复核、未经测试"),
    "label.unknown": ("Accepted, strength unknown", "已验收、证据强度未知"),
    "label.attention": ("Needs your attention", "需要你关注"),
    "label.error": ("Error", "错误"),
    "label.used": ("Used", "用量"),
    # States, endings and obstacles
    "state.idle": ("idle", "空闲"),
    "state.running": ("running", "运行中"),
    "state.waiting_for_approval": ("waiting for an approval", "等待批准"),
    "state.waiting_for_reset": ("waiting to retry the engine", "等待引擎恢复"),
    "state.waiting_for_ci": ("waiting for CI", "等待 CI"),
    "state.interrupted": ("interrupted; the next run resumes it", "已中断，下次运行将接着执行"),
    "state.stopped": ("stopped", "已停止"),
    "state.blocked": ("blocked", "受阻"),
    "state.finished": ("finished", "已完成"),
    "ending.finished": ("Finished.", "已完成。"),
    "ending.taken": ("Every task that was taken is accepted.", "本次执行的任务均已验收通过。"),
    "ending.blocked": ("Ended with work left.", "运行结束，仍有任务未完成。"),
    "ending.passes_spent": (
        "Ended: the closing analyses are spent, and did not find the docs met.",
        "运行结束：收尾复核次数已用尽，仍未确认文档目标达成。",
    ),
    "ending.out_of_recovery": (
        "Ended: the engine kept failing. Run the same command again to go on.",
        "运行结束：引擎持续出错。再次运行同一条命令即可继续。",
    ),
    "ending.out_of_time": (
        "Ended at the time limit. Run the same command again to go on.",
        "已到时间上限。再次运行同一条命令即可继续。",
    ),
    "ending.out_of_tokens": (
        "Ended at the token limit. Run the same command again to go on.",
        "已到 token 上限。再次运行同一条命令即可继续。",
    ),
    "ending.gate_red": (
        "Ended: every task is accepted, but the gate fails. "
        "Repair it or correct the gate, and run the same command again.",
        "运行结束：任务均已验收，但门禁命令未通过。请修复问题或更正门禁，再次运行同一条命令。",
    ),
    "ending.still_red": ("{ending} The suite is still red.", "{ending}测试仍未全部通过。"),
    "ending.branch_changed": (
        "Ended: another branch was checked out. Switch back, and run the same command again.",
        "运行结束：分支已被切换。请切回原分支，再次运行同一命令。",
    ),
    "ending.not_published": (
        "Ended: the work is on your branch, and could not go to the forge. The same command "
        "goes on from here.",
        "运行结束：成果已保存在本地分支，但未能发布到代码托管平台。再次运行同一命令即可继续。",
    ),
    "ending.ci_red": (
        "Ended: every task is accepted and pushed, and CI still fails.",
        "运行结束：全部任务已通过验收并推送，但 CI 仍未通过。",
    ),
    "ending.ci_pending": (
        "Ended: all is pushed, and CI has not finished. The same command waits for it again.",
        "运行结束：已全部推送，但 CI 尚未完成。再次运行同一命令可继续等待。",
    ),
    "pull.draft": ("draft", "草稿"),
    "pull.open": ("ready for review", "待评审"),
    "pull.merged": ("merged", "已合并"),
    "pull.closed": ("closed", "已关闭"),
    "pull.recalled": ("{state} when last seen", "上次查看时：{state}"),
    "pull.ci.pending": ("{state}; CI has not finished: {names}", "{state}；CI 尚未完成：{names}"),
    "pull.ci.passed": ("{state}; CI passed: {names}", "{state}；CI 已通过：{names}"),
    "pull.ci.failed": ("{state}; CI failed: {names}", "{state}；CI 未通过：{names}"),
    "pull.ci.none": ("{state}; no result from CI", "{state}；没有 CI 结果"),
    "pull.cut": (
        "The rest does not fit here. `linx loop report` has it all.",
        "其余内容因篇幅所限未能列出，完整内容见 `linx loop report`。",
    ),
    "pull.done": ("Done in {commits} ({strength}).", "已在 {commits} 中完成（{strength}）。"),
    "pull.unchanged": ("No file was changed for this.", "未因此改动任何文件。"),
    "sheet.push": (
        "push to {branch} on {remote} ({url}); confirming approves that push and no other",
        "推送到 {remote}（{url}）的 {branch} 分支；确认仅批准这一推送",
    ),
    "sheet.pull.new": (
        "open a pull request into {base}, as a draft until all is accepted",
        "创建合入 {base} 的拉取请求，全部通过验收前为草稿",
    ),
    "sheet.pull.existing": ("go on with {pull}", "继续处理 {pull}"),
    "sheet.pull.closes": ("merging it closes issue #{number}", "合并后将关闭 issue #{number}"),
    "sheet.pull.other_commits": (
        "commits that are here already, and that the push takes along: {count}",
        "本地已有、将一并推送的提交数：{count}",
    ),
    "sheet.pull.ci": (
        "wait for CI, and repair what it finds up to {count} times",
        "等待 CI，并修复其发现的问题，最多 {count} 次",
    ),
    "ending.stopped": (
        "Stopped. Run the same command again to go on.",
        "已停止。再次运行同一条命令即可继续。",
    ),
    "used": ("{time}, {tokens:,} tokens", "{time}，{tokens:,} 个 token"),
    "used.cost": ("{used}, {cost}", "{used}，{cost}"),
    "obstacle.failed": ("{id} failed: {names}", "{id} 失败：{names}"),
    "obstacle.blocked": ("{id} is blocked: {names}", "{id} 受阻：{names}"),
    "obstacle.cycle": ("{id} is in a dependency cycle: {names}", "{id} 处于循环依赖中：{names}"),
    "obstacle.unknown_dependency": (
        "{id} depends on an id that no task has: {names}",
        "{id} 依赖不存在的任务：{names}",
    ),
    "obstacle.dependency": ("{id} waits for {names}", "{id} 等待依赖：{names}"),
    "obstacle.blocker": ("{id} is held by {names}", "{id} 有未解决的阻塞项：{names}"),
    "obstacle.stage": (
        "{id} waits for an earlier stage: {names}",
        "{id} 等待更早阶段的任务：{names}",
    ),
    "obstacle.risk": (
        "{id} has {names} risk, and needs --allow-high-risk or --task-id",
        "{id} 风险为 {names}，需要 --allow-high-risk 或 --task-id",
    ),
    "nothing_ready": ("No task is ready.", "没有可执行的任务。"),
    # Progress
    "run.started": ("{engine} is at work in {repo}", "{engine} 开始处理 {repo}"),
    "run.changed": ("The backlog changed: {counts}", "任务列表已更新：{counts}"),
    "run.wait": (
        "Retry {retry} of {retries} for {engine} at {until} ({kind}).\n{message}",
        "{engine} 将于 {until} 第 {retry}/{retries} 次重试（{kind}）。\n{message}",
    ),
    "run.asks": ("asks to: {request}", "请求：{request}"),
    "run.refused": ("refused: {request}", "已拒绝：{request}"),
    "phase.analysis": ("comparing the code with the docs", "正在对照文档分析代码"),
    "phase.task": ("working", "正在开发"),
    "run.attempt": (
        "{phase} (strategy {strategy}, attempt {attempt})",
        "{phase}（策略 {strategy}，第 {attempt} 次尝试）",
    ),
    "phase.review": ("independent review", "独立复核"),
    "phase.final": ("closing analysis", "收尾复核"),
    "phase.probe": ("probing the engine", "正在探测引擎"),
    "phase.setup": ("setting up a worktree", "正在准备 worktree"),
    "phase.baseline": ("running the checks before the work", "开发前先运行验证"),
    "phase.checks": ("running the checks", "正在运行验证"),
    "phase.merge": ("merging", "正在合并"),
    "phase.recheck": ("running all checks on the final tree", "在最终代码上重新运行全部验证"),
    "phase.gate": ("running the gate", "正在运行门禁命令"),
    "phase.counter_check": ("running the old tests on the new code", "正在用旧测试验证新代码"),
    "phase.bisect": ("finding the task that broke it", "正在查找导致失败的任务"),
    "check.passed": ("passed: {command}", "通过：{command}"),
    "check.failed": ("failed: {command}", "未通过：{command}"),
    "check.timed_out": ("timed out: {command}", "超时：{command}"),
    "check.cannot_run": ("cannot run: {command}", "无法运行：{command}"),
    "check.refused": ("refused: {command}", "被拒绝：{command}"),
    "fault.check_failed": ("not accepted: a check failed", "未验收：验证未通过"),
    "fault.check_unusable": ("not accepted: a check cannot run", "未验收：验证命令无法运行"),
    "fault.incomplete": (
        "not accepted: the review found it incomplete",
        "未验收：复核认为尚未完成",
    ),
    "fault.tests_weakened": ("not accepted: tests were weakened", "未验收：测试被削弱"),
    "fault.no_review": ("not accepted: there was no usable review", "未验收：没有可用的复核结果"),
    "fault.blocked": ("not accepted: something outside blocks it", "未验收：存在外部阻塞"),
    "fault.conflict": ("not accepted: it conflicts with other work", "未验收：与其他改动冲突"),
    "fault.fails_merged": (
        "not accepted: the checks fail once it is merged",
        "未验收：合并后验证未通过",
    ),
    "fault.user_edited": (
        "not accepted: you changed the same files",
        "未验收：你也修改了相同的文件",
    ),
    "fault.engine_failed": ("not judged: the engine kept failing", "未能评定：引擎持续出错"),
    "fault.gate_broken": ("not accepted: it breaks the gate", "未验收：门禁命令因此失败"),
    "fault.would_not_land": (
        "not accepted: it needs something that is not delivered",
        "未验收：依赖了不会交付的内容",
    ),
    "fault.dispute_upheld": (
        "blocked: the review agrees that a check is wrong",
        "受阻：复核认同验证命令有误",
    ),
    "task.accepted": (
        "accepted: {strength} ({done} of {total})",
        "验收通过：{strength}（{done}/{total}）",
    ),
    "task.failed": ("failed", "失败"),
    "task.blocked": ("blocked", "受阻"),
    "task.reopened": ("not done after all, so it is reopened", "实际并未完成，已重新打开"),
    "task.left": ("left for a later run", "留待下次运行"),
    "notice.no_git": (
        "no git: no checkpoints, no counter-checks and one task at a time. Every changed test "
        "needs the review's reason, and failed work stays in your files",
        "没有 git：没有检查点和反向验证，任务逐个执行。改动的测试都需复核给出理由，"
        "失败的工作会留在你的文件中",
    ),
    "notice.baseline_differs": (
        "one task at a time, as this check differs in a worktree: {detail}",
        "此验证在 worktree 中结果不同，改为逐个执行：{detail}",
    ),
    "notice.setup_failed": (
        "one task at a time, as the worktree set-up failed: {detail}",
        "worktree 准备失败，改为逐个执行：{detail}",
    ),
    "notice.edit_held": (
        "this edit waits for your next confirmation: {detail}",
        "此修改需等你下次确认：{detail}",
    ),
    "notice.backlog_unreadable": (
        "going on with the backlog as it was: {detail}",
        "沿用之前的任务列表：{detail}",
    ),
    "notice.answer_invalid": (
        "the answer was unusable, and is asked for again: {detail}",
        "回答无效，重新询问：{detail}",
    ),
    "notice.answer_void": (
        "the answer is void, as files changed: {detail}",
        "期间文件被改动，回答作废：{detail}",
    ),
    "notice.reopened": (
        "reopened, as this check now fails: {detail}",
        "此验证现在未通过，任务重新打开：{detail}",
    ),
    "notice.shelved": ("its changes are shelved in {detail}", "其改动已搁置于 {detail}"),
    "notice.gate_dropped": (
        "left out of the proposed gate: {detail}",
        "已从建议的门禁中去掉：{detail}",
    ),
    "notice.not_published": ("not published: {detail}", "未能发布：{detail}"),
    "notice.nothing_to_push": (
        "the branch has no commit that {detail} lacks, so no pull request was opened",
        "该分支没有 {detail} 之外的提交，因此未创建拉取请求",
    ),
    "notice.forge_down": (
        "the forge will be tried again: {detail}",
        "稍后将重试代码托管平台：{detail}",
    ),
    "notice.others_pushed": (
        "took in what someone else pushed, up to {detail}; the files are checked again",
        "已并入他人推送的提交（至 {detail}），将重新检查",
    ),
    "notice.ci_red": ("CI still fails: {detail}", "CI 仍未通过：{detail}"),
    "notice.body_edited": (
        "the text of {detail} is a person's, so its report was not updated",
        "{detail} 的正文经人工编辑，因此未更新其中的报告",
    ),
    "notice.outside_comment": (
        "passed over a comment from someone without write access: {detail}",
        "已略过没有写权限者的评论：{detail}",
    ),
    "notice.approving_comment": (
        "passed over the text of an approval: {detail}",
        "已略过批准评审中的留言：{detail}",
    ),
    "notice.gate_red": (
        "this command of the gate fails on the final files: {detail}",
        "该门禁命令在最终代码上未通过：{detail}",
    ),
    "notice.tests_red": (
        "the suite is still red, as it was before: {detail}",
        "测试仍未全部通过，此前即是如此：{detail}",
    ),
    "notice.flaky": (
        "flaky, as it failed and then passed on the same files: {detail}",
        "不稳定，同样的文件先失败后通过：{detail}",
    ),
    "notice.ignored_dropped": (
        "these ignored files were dropped with its worktree: {detail}",
        "这些被忽略的文件已随 worktree 删除：{detail}",
    ),
    "notice.lockfile_changed": (
        "dependencies changed, so install them in your folder: {detail}",
        "依赖已变更，请在你的目录中重新安装：{detail}",
    ),
    "notice.worktree_unfit": ("one task at a time, as {detail}", "逐个执行任务，原因：{detail}"),
    "notice.environment_repaired": (
        "your environment pointed at a worktree, and was put back: {detail}",
        "你的环境曾指向 worktree，已恢复：{detail}",
    ),
    "notice.doc_edited": (
        "these docs changed after you confirmed them: {detail}",
        "这些文档在确认之后有改动：{detail}",
    ),
    "notice.branch_changed": (
        "the run's branch is no longer checked out: {detail}",
        "本次运行的分支已不是当前分支：{detail}",
    ),
    "notice.branch_moved": (
        "an agent moved your branch without asking: {detail}",
        "智能体未经询问移动了你的分支：{detail}",
    ),
    "notice.edits_removed": (
        "edits of yours were overwritten, and a checkpoint has them: {detail}",
        "你的改动曾被覆盖，已保存在检查点中：{detail}",
    ),
    "notice.large_file": (
        "untracked and over 50 MiB, so in no checkpoint unless made in a worktree: {detail}",
        "未跟踪且超过 50 MiB，除非是在工作树中生成的，否则不纳入检查点：{detail}",
    ),
    "notice.unreadable": (
        "unreadable, so in no checkpoint: {detail}",
        "无法读取，未纳入检查点：{detail}",
    ),
    "notice.budget_unmeasured": (
        "{detail} reports no tokens, so the token limit does not hold",
        "{detail} 不报告 token 用量，token 上限不起作用",
    ),
    "notice.set_aside": (
        "an unfinished run was set aside: {detail}",
        "一次未完成的运行已被搁置：{detail}",
    ),
    "notice.not_set_up": (
        "checks ran in a copy whose set-up failed: {detail}",
        "验证所用副本的准备失败：{detail}",
    ),
    "notice.sandbox_off": (
        "this run began in the sandbox, and goes on without it, as you asked",
        "本次运行开始于沙箱中，现按你的要求在沙箱外继续",
    ),
    "notice.sandbox_in_place": (
        "workers have no copy: they are confined, but can change any file in your folder",
        "没有可用的副本：执行者仍在沙箱中，但可以改动你目录里的任何文件",
    ),
    "notice.sandbox_blocked": ("{detail}", "沙箱拦截：{detail}"),
    "notice.withheld": (
        "checks run without these variables, which hold secrets: {detail}. "
        "To let one through, list it under pass_env in linx's config.toml",
        "这些变量含有密钥，检查命令拿不到：{detail}。"
        "如需放行，请把它列入 linx 的 config.toml 的 pass_env",
    ),
    "notice.not_notified": (
        "a notification was not delivered to {detail}. `linx doctor --test-notify` tries again",
        "通知未能送达 {detail}。可用 `linx doctor --test-notify` 再试",
    ),
    "notice.others_wait": (
        "other tasks wait for this answer too, as this one runs in your folder, with no worktree",
        "此任务在你的目录中执行，没有 worktree，因此其他任务也要等这个答复",
    ),
    "notice.skipped": (
        "skipped, as you asked; `linx loop retry` takes it up again",
        "已按你的要求跳过；用 `linx loop retry` 可恢复",
    ),
    "notice.quiet": (
        "the agent has shown no work for {detail} seconds",
        "引擎已有 {detail} 秒没有进展",
    ),
    "notice.commit_failed": (
        "not committed; the changes are in the folder: {detail}",
        "未能提交，改动仍在目录中：{detail}",
    ),
    # Steer, retry, skip and undo
    "steer.done": ("Noted for {task}.", "已为 {task} 记下。"),
    "retry.done": ("{task} gets fresh attempts.", "{task} 将重新尝试。"),
    "skip.done": ("Skipped {task}.", "已跳过 {task}。"),
    "undo.taken_back": ("Undid {task}.", "已撤销 {task}。"),
    "outlook.after_turn": (
        "Its worker hears it when the present turn ends, or at its next step if it can.",
        "执行者会在下一步收到，最迟在当前这一轮结束后。",
    ),
    "outlook.this_run": ("This run will take it up.", "本次运行将处理它。"),
    "outlook.next_run": (
        "The next run will take it up: `{command}`, or `{command} run-once --task-id {id}`.",
        "下次运行将处理它：`{command}` 或 `{command} run-once --task-id {id}`。",
    ),
    "outlook.with_its_docs": (
        "It belongs to an earlier run, which goes on when you run `{command}` with that run's "
        "docs, as they were and on its branch: {docs}",
        "它属于之前的一次运行；在该分支上以当时的文档执行 `{command}` 即可继续：{docs}",
    ),
    "outlook.on_resume": (
        "Symphony will take it up when you ask it to resume the Issue.",
        "请 Symphony 继续该 Issue 后，它将处理此任务。",
    ),
    "outlook.after_retry": (
        "It is set aside until `{command} retry {id}`.",
        "它将被搁置，直到执行 `{command} retry {id}`。",
    ),
    "receipt.brief": ("Your words will be in its brief.", "你的话会写入它的任务说明。"),
    "receipt.shelf": ("Its work is shelved in {ref}.", "它的改动已搁置在 {ref}。"),
    "receipt.dependants": ("Waiting for it: {names}.", "等待它的任务：{names}。"),
    "receipt.goes_on": ("The run goes on with the rest.", "运行将继续处理其余任务。"),
    "request.not_a_task": (
        "No Task has the id {word}, so `{words}` is taken as a request for the analysis.",
        "没有 id 为 {word} 的任务，因此将 `{words}` 作为分析需求。",
    ),
    "prompt.steer": ("Tell the worker of {task}", "告诉 {task} 的执行者"),
    "prompt.retry": ("Retry {task}?", "重试 {task}？"),
    "prompt.skip": (
        "Skip {task}? Its worker is stopped, and its work is shelved.",
        "跳过 {task}？其执行者将被停止，改动将被搁置。",
    ),
    "prompt.undo": (
        "Undo {task}? Tasks at work are interrupted, and then go on.",
        "撤销 {task}？进行中的任务将被中断，随后继续。",
    ),
    "prompt.hint.steer": ("what it should know", "要补充的内容"),
    "prompt.hint.retry": ("anything for its worker, or nothing", "给执行者的话，可留空"),
    "prompt.hint.undo": ("the reason, for the next attempt", "原因，将告知下一次尝试"),
    "prompt.cancel": ("cancel", "取消"),
    "prompt.sending": ("Passing that on…", "正在传达…"),
    "board.steer_task": ("tell", "补充"),
    "board.retry_task": ("retry", "重试"),
    "board.skip_task": ("skip", "跳过"),
    "board.undo_task": ("undo", "撤销"),
    "board.state.skipped": ("skipped", "已跳过"),
    # Undo, detached runs and the report
    "undo.done": (
        "Took back {task}. It is open again, and `{command} redo` brings it back.",
        "已撤销 {task}。该任务已重新打开，`{command} redo` 可恢复。",
    ),
    "undo.commit": (
        "Its commit {commit} stays on the branch: the reversal is in your files, uncommitted.",
        "它的提交 {commit} 仍在分支上：撤销只改了文件，尚未提交。",
    ),
    "redo.done": ("Brought back {task}.", "已恢复 {task}。"),
    "label.files": ("Files", "文件"),
    "detach.started": (
        "The run goes on in process {pid}, also if this terminal closes.\n"
        "Follow it with `{command} watch`, or end it with `{command} stop`.\nIts log: {log}",
        "运行已转入进程 {pid}，关闭终端也会继续。\n"
        "用 `{command} watch` 查看，用 `{command} stop` 停止。\n日志：{log}",
    ),
    "watch.left": (
        "The run goes on. `{command} watch` returns to it.",
        "运行仍在继续。用 `{command} watch` 可返回查看。",
    ),
    "watch.no_run": ("No run is under way in {repo}.", "{repo} 中没有正在进行的运行。"),
    "report.written": ("Wrote {path}", "已写入 {path}"),
    "report.title": ("{project}: loop report", "{project}：运行报告"),
    "report.empty": ("No task yet", "还没有任务"),
    "report.all": ("Every task is proven", "所有任务均已证实完成"),
    "report.some": (
        "{accepted} of {total} tasks accepted, {proven} proven",
        "{total} 个任务中 {accepted} 个已验收，{proven} 个已证实",
    ),
    "report.but_missing": (
        "{headline}, but some of the work is not in the present files",
        "{headline}，但部分成果不在当前文件中",
    ),
    "report.but_gate_red": ("{headline}, but the gate fails", "{headline}，但门禁命令未通过"),
    "report.but_ci_red": ("{headline}, but CI fails", "{headline}，但 CI 未通过"),
    "report.but_tests_red": ("{headline}; the suite is still red", "{headline}；测试仍未全部通过"),
    "report.earlier_runs": ("Earlier runs", "此前的运行"),
    "report.manual": ("Manual run", "手动运行"),
    "report.branch": ("Branch", "分支"),
    "report.start_commit": ("Starting commit", "起始提交"),
    "report.gate": ("Gate", "门禁"),
    "report.no_gate": ("none", "无"),
    "report.gate_proposed": ("proposed by the analysis", "由分析建议"),
    "report.gate_at_end": ("not run for each task", "不随每个任务运行"),
    "report.at_start": ("at the start: {outcome}", "开始时：{outcome}"),
    "report.tests": (
        "{passed} passed, {failed} failed, {skipped} skipped",
        "{passed} 个通过，{failed} 个失败，{skipped} 个跳过",
    ),
    "report.failing": ("failing: {names}", "未通过的测试：{names}"),
    "report.flaky": ("flaky", "不稳定"),
    "report.repeated": (
        "{ending}; the same failure on the same files as before, so no more attempts were made",
        "{ending}；文件和失败都与上次相同，因此不再尝试",
    ),
    "report.reopened_for": ("Why it was reopened", "重新打开的原因"),
    "report.not_present": ("Not in the present files: {names}", "不在当前文件中：{names}"),
    "report.task": ("Task", "任务"),
    "report.outcome": ("Outcome", "结果"),
    "report.left_out": (
        "The evidence of {count} more tasks is in `linx loop report`.",
        "另有 {count} 个任务的证据见 `linx loop report`。",
    ),
    "report.state": ("Loop: {state}", "循环状态：{state}"),
    "report.written_at": ("as of {time}", "截至 {time}"),
    "report.timeline": ("Timeline", "时间线"),
    "report.worker": ("Worker {number}", "工作者 {number}"),
    "report.tasks": ("Tasks", "任务"),
    "report.time": ("Time", "用时"),
    "report.tokens": ("Tokens", "Token"),
    "report.attempts": ("Attempts", "尝试"),
    "report.lines": ("Lines landed", "落地行数"),
    "report.criteria": ("Criteria and evidence", "验收标准与证据"),
    "report.test_changes": ("Changes to tests", "对测试的改动"),
    "report.missing": ("Missing", "缺少"),
    "report.checks": ("Checks, before and after the work", "检查（开工前与完成后）"),
    "report.check": ("before: {before}, after: {after}", "之前：{before}，之后：{after}"),
    "report.refusals": ("Refusals", "被拒绝的请求"),
    "report.changes": ("Changes", "改动"),
    "report.shelved": ("Not in your files; shelved in {ref}", "未写入你的文件；保存在 {ref}"),
    "report.commit": ("commit {commit}", "提交 {commit}"),
    "report.attempt": ("Attempt {number}", "第 {number} 次尝试"),
    "report.claim": ("Look at a claim of done", "核实完成声明"),
    "report.held": ("passed checks and review", "通过检查与审查"),
    "report.said": ("The worker said (this proves nothing)", "工作者的说法（不作为证据）"),
    "report.earlier": ("Earlier delivery: {state}", "此前的交付：{state}"),
    "report.cut": (
        "{count} more lines; --json has them all",
        "另有 {count} 行；完整内容见 --json",
    ),
    "report.no_diff": ("No diff: {cause}", "没有差异可显示：{cause}"),
    "mark.proven": ("proven", "已证实"),
    "mark.checked": ("checked, not proven", "检查通过，未经证实"),
    "mark.reviewed": ("reviewed, not tested", "已审查，未测试"),
    "mark.unknown": ("accepted, strength unknown", "已验收，证据强度未知"),
    "mark.claimed": ("marked done, not verified", "标记为完成，未经核实"),
    "mark.skipped": ("skipped", "已跳过"),
    "mark.pending": ("to do", "待办"),
    "mark.working": ("under way", "进行中"),
    "mark.landing": ("landing", "正在落地"),
    "mark.failed": ("failed", "失败"),
    "mark.blocked": ("blocked", "受阻"),
    "mark.undone": ("undone", "已撤销"),
    "mark.reopened": ("reopened", "已重新打开"),
    "mark.cancelled": ("cancelled", "已取消"),
    "mark.met": ("met", "满足"),
    "mark.not_met": ("not met", "未满足"),
    "mark.uncertain": ("uncertain", "不确定"),
    "mark.unreviewed": ("not reviewed", "未审查"),
    "mark.passed": ("passed", "通过"),
    "mark.timed_out": ("timed out", "超时"),
    "mark.cannot_run": ("cannot run", "无法运行"),
    "mark.refused": ("refused", "被拒绝"),
    "mark.not_run": ("not run", "未运行"),
    "mark.added": ("added", "新增"),
    "mark.modified": ("modified", "修改"),
    "mark.deleted": ("deleted", "删除"),
    # Set-up
    "init.added": ("Added to {folder}: {names}", "已在 {folder} 中添加：{names}"),
    "init.complete": ("{folder} has all its files.", "{folder} 的文件已齐全。"),
    "host.installed": (
        "{host}: installed in {folder}. Restart {host} to load it.",
        "{host}：已安装到 {folder}。重启 {host} 后生效。",
    ),
    "host.removed": ("{host}: removed from {folder}", "{host}：已从 {folder} 卸载"),
    "host.absent": ("{host}: was not installed", "{host}：未安装，无需卸载"),
    # HelloLoop 0.11's commands
    "resume.running": (
        "A run is under way in {repo}. Do not start another: follow it with `{command} watch`.",
        "{repo} 中有运行正在进行。请勿另行启动，用 `{command} watch` 查看即可。",
    ),
    "resume.finished": (
        "The run in {repo} has finished. `{command} report` shows what it did.",
        "{repo} 中的运行已完成。`{command} report` 可查看结果。",
    ),
    "resume.unfinished": (
        "No run is under way in {repo}. Run `{command}` there to go on; no accepted Task is "
        "done again.",
        "{repo} 中没有正在进行的运行。在该目录执行 `{command}` 即可继续，已验收的任务不会重做。",
    ),
    "obstacle.skipped": (
        "{id} is skipped, until `linx loop retry {id}`",
        "{id} 已跳过，用 `linx loop retry {id}` 可恢复",
    ),
    # Cards, the transcript and the dashboard
    "card.command": ("Run this command?", "运行这条命令？"),
    "card.edit": ("Make this change?", "进行这项修改？"),
    "card.read": ("Read this?", "读取此内容？"),
    "card.fetch": ("Fetch this address?", "访问此地址？"),
    "card.other": ("Use this tool?", "使用此工具？"),
    "card.question": ("A question for you", "请你回答"),
    "card.allow": ("allow", "允许"),
    "card.allow_session": ("for this Session", "本次会话内允许"),
    "card.allow_always": ("always", "始终允许"),
    "card.refuse": ("refuse", "拒绝"),
    "card.refuse_why": ("say why not", "拒绝并说明"),
    "card.reason": ("Why not, or what to do instead", "拒绝的原因，或应当怎么做"),
    "card.back": ("back", "返回"),
    "card.plan": ("Go ahead with this plan?", "按此计划进行？"),
    "card.waiting": ("Waiting for you", "等待你的答复"),
    "card.widen": ("wider", "放宽范围"),
    "card.narrow": ("only this", "仅此一项"),
    "card.widened": ("{keys} will allow: {rules}", "{keys} 将允许：{rules}"),
    "card.more": ("{count} more waiting", "另有 {count} 项等待"),
    "card.rows": (
        "Rows {first}-{last} of {total}; Page Up/Down",
        "第 {first}-{last} 行，共 {total} 行；Page Up/Down",
    ),
    "card.left_to_you": ("The Secretary leaves this to you.", "秘书请你来决定。"),
    "card.will.accept": ("The Secretary allows this in {left}.", "秘书将在 {left} 后允许。"),
    "card.will.refuse": ("The Secretary refuses this in {left}.", "秘书将在 {left} 后拒绝。"),
    "card.will.answer": (
        "The Secretary answers {answer} in {left}.",
        "秘书将在 {left} 后回答 {answer}。",
    ),
    "card.expires": ("Refused in {left} if nobody answers.", "{left} 内无人答复则拒绝。"),
    "card.typing": ("Stop typing for a moment to answer.", "暂停输入片刻即可答复。"),
    "form.confirm": ("confirm", "确认"),
    "form.tick": ("tick", "勾选"),
    "form.skip": ("skip", "跳过"),
    "form.yes": ("yes", "是"),
    "form.no": ("no", "否"),
    "form.decline": ("decline", "不回答"),
    "feed.accept": ("Allowed", "已允许"),
    "feed.accept_for_session": ("Allowed for this Session", "本次会话内已允许"),
    "feed.accept_always": ("Always allowed", "已始终允许"),
    "feed.decline": ("Refused", "已拒绝"),
    "feed.cancel": ("Cancelled", "已取消"),
    "feed.by.rule": (" by a rule", "（按规则）"),
    "feed.by.grant": (" by a grant", "（按已有授权）"),
    "feed.by.secretary": (" by the Secretary", "（由秘书决定）"),
    "feed.by.nobody": (" for lack of an answer", "（无人答复）"),
    "feed.by.device": (" on {device}", "（在 {device} 上）"),
    "run.allowed_on": (
        "Allowed on {device}, and the first answer stands: {request}",
        "已在 {device} 上允许，以最先的答复为准：{request}",
    ),
    "run.refused_on": (
        "Refused on {device}, and the first answer stands: {request}",
        "已在 {device} 上拒绝，以最先的答复为准：{request}",
    ),
    "run.answered_on": (
        "The question was answered on {device}, and the first answer stands.",
        "该问题已在 {device} 上答复，以最先的答复为准。",
    ),
    "feed.by.pod": (" in your Pod", "（在你的 Pod 中）"),
    "feed.answered": ("Answered{who}: {answer}", "已回答{who}：{answer}"),
    "feed.unanswered": ("The question was not answered.", "问题未得到回答。"),
    "feed.end.cancelled": ("Stopped.", "已停止。"),
    "feed.end.max_tokens": (
        "The reply was cut short: the model reached its output limit.",
        "回复被截断：模型达到了输出上限。",
    ),
    "feed.end.max_turn_requests": (
        "The agent stopped at its limit of steps for one turn.",
        "代理达到单轮步数上限，已停止。",
    ),
    "feed.end.refusal": ("The model refused to go on.", "模型拒绝继续。"),
    "feed.plan": ("Plan", "计划"),
    "feed.more": ("… more ({key})", "… 还有更多（{key}）"),
    "feed.more_lines": ("… {count} more lines ({key})", "… 另有 {count} 行（{key}）"),
    "feed.archived": ("… the rest is in the Session's archive", "… 其余内容在会话存档中"),
    "board.run": ("The run as a whole", "整体运行"),
    "board.done": ("{done}/{total} done", "已完成 {done}/{total}"),
    "board.tokens": ("{count} tokens", "{count} 个 token"),
    "board.worker": ("worker {number} {backend}", "{number} 号 {backend}"),
    "board.attempt": ("attempt {number}", "第 {number} 次尝试"),
    "board.parked": ("waits for you", "等你答复"),
    "board.after": ("after {names}", "等待 {names}"),
    "board.state.done": ("done", "完成"),
    "board.state.failed": ("failed", "失败"),
    "board.state.blocked": ("blocked", "受阻"),
    "board.hidden": ("{count} more", "另有 {count} 项"),
    "board.wait": (
        "{engine} is paused: retry {retry} of {retries} in {left}, at {time}.",
        "{engine} 已暂停：{left} 后（{time}）进行第 {retry}/{retries} 次重试。",
    ),
    "board.select": ("Task", "选择任务"),
    "board.scroll": ("scroll", "滚动"),
    "board.unfold": ("unfold", "展开"),
    "board.retry": ("retry now", "立即重试"),
    "board.stop_run": ("stop", "停止"),
    "board.leave": ("leave it running", "离开，保持运行"),
    "board.sure": (
        "Press {key} again to stop. Finished work is kept, and the next run goes on.",
        "再按一次 {key} 即停止。已完成的工作会保留，下次运行将继续。",
    ),
    "board.stopping": ("Stopping…", "正在停止…"),
    # Mail
    "mail.gaveUp.subject": (
        "[linx] {project}: the loop stopped ({failure_class})",
        "[linx] {project}：循环已停止（{failure_class}）",
    ),
    "mail.gaveUp.next": (
        "Mend the cause, then run the same command again to go on.",
        "排除原因后，再次运行同一条命令即可继续。",
    ),
    "mail.gaveUp.body": (
        "The engine kept failing, so the loop stopped. Finished work is kept.\n"
        "{next}\n\n"
        "Repo: {repo}\nRun folder: {run_dir}\nEngine: {engine}\nPhase: {phase}\nTask: {task}\n"
        "Error class: {failure_class}\nRetries: {retries}\nError: {message}\n\n"
        "End of the log:\n{log_tail}",
        "引擎持续出错，循环已停止。已完成的工作都已保留。\n"
        "{next}\n\n"
        "仓库：{repo}\n运行目录：{run_dir}\n引擎：{engine}\n阶段：{phase}\n任务：{task}\n"
        "错误类别：{failure_class}\n重试次数：{retries}\n错误：{message}\n\n"
        "日志末尾：\n{log_tail}",
    ),
    "mail.approval.subject": (
        "[linx] {project}: an approval is waiting",
        "[linx] {project}：有一项操作等待批准",
    ),
    "mail.approval.body": (
        "Repo: {repo}\nTask: {task}\nRequest: {request}\nRefused if unanswered at: {expires}\n\n"
        "Answer where the loop runs, with `linx loop watch`, or in your Pod.",
        "仓库：{repo}\n任务：{task}\n请求：{request}\n到此时间仍无答复则拒绝：{expires}\n\n"
        "可在循环所在的终端、`linx loop watch` 或你的 Pod 中答复。",
    ),
    "mail.ended.subject": (
        "[linx] {project}: the run ended with {done} of {total} tasks done",
        "[linx] {project}：运行结束，已完成 {done}/{total} 个任务",
    ),
    "mail.ended.body": (
        "Repo: {repo}\nState: {state}\nDone: {done} of {total}\n{message}\n\n{attention}"
        "`linx loop report` shows the evidence.",
        "仓库：{repo}\n状态：{state}\n已完成：{done}/{total}\n{message}\n\n{attention}"
        "运行 `linx loop report` 查看证据。",
    ),
    "push.question": (
        "[linx] {project}: a question is waiting",
        "[linx] {project}：有一个问题等你回答",
    ),
    "push.several": (
        "[linx] {project}: {count} requests are waiting",
        "[linx] {project}：有 {count} 个请求等你答复",
    ),
    "push.deadline": ("Refused if unanswered in {left}.", "{left} 内无答复则拒绝。"),
    "push.more": ("and {count} more", "另有 {count} 项"),
    "push.gave_up": (
        "[linx] {project}: gave up, as {engine} kept failing",
        "[linx] {project}：{engine} 持续出错，已放弃",
    ),
    "push.test.title": ("[linx] Test notification", "[linx] 测试通知"),
    "push.test.body": ("Notifications from linx reach you here.", "linx 的通知可以送达此处。"),
    "mail.test.subject": ("[linx] Test mail", "[linx] 测试邮件"),
    "mail.test.body": ("Mail from the loop reaches this address.", "循环的邮件可以送达此地址。"),
    # The list of what needs attention. A kind of notice that has no sentence here is listed as its
    # progress line says it.
    "attention.more": ("likewise {names}", "同样情况还有 {names}"),
    "attention.more_items": (
        "{count} more of this kind, which --json lists",
        "另有 {count} 条同类事项，见 --json",
    ),
    "attention.run_failed": ("the run ended on an error: {detail}", "运行因错误而结束：{detail}"),
    "attention.passes_spent": (
        "the closing analyses are spent, and did not find the docs met. {detail}",
        "收尾复核次数已用尽，仍未确认文档目标达成。{detail}",
    ),
    "attention.work_missing": (
        "its work is not in the present files (another branch, a reset, a stash or a deletion): "
        "{detail}",
        "其成果不在当前文件中（切换分支、reset、stash 或删除）：{detail}",
    ),
    "attention.work_unknown": (
        "linx cannot tell whether the work is in the present files: {detail}",
        "无法判断成果是否在当前文件中：{detail}",
    ),
    "attention.failed": ("failed: {detail}", "失败：{detail}"),
    "attention.blocked": ("blocked: {detail}", "受阻：{detail}"),
    "attention.dispute_upheld": (
        "blocked until you correct a check, which the review agrees is wrong: {detail}",
        "受阻，复核认同验证命令有误，需要你来更正：{detail}",
    ),
    "attention.cycle": ("in a dependency cycle: {detail}", "处于循环依赖中：{detail}"),
    "attention.unknown_dependency": (
        "depends on an id that no task has: {detail}",
        "依赖不存在的任务：{detail}",
    ),
    "attention.half_done": (
        "interrupted, with unjudged work in your files; the next run goes on with it",
        "已中断，未经评定的改动仍在你的文件中；下次运行会接着处理",
    ),
    "attention.unverified": ("marked done, and nothing proves it", "被标记为完成，但没有证据"),
    "attention.task_removed": (
        "removed from the backlog, which waits for your next confirmation",
        "已从任务列表中删除，此修改需等你下次确认",
    ),
    "attention.edit_held": (
        "an edit that waits for your next confirmation took away: {detail}",
        "有修改去掉了以下内容，需等你下次确认：{detail}",
    ),
    "attention.tests_changed": (
        "a change to tests stands on the review's reason alone: {detail}",
        "对测试的改动仅凭复核给出的理由而保留：{detail}",
    ),
    "attention.checked": (
        "checked, not proven: the checks pass, but were not shown to fail without the change, "
        "or a check or the gate flaked or is red",
        "检查通过但未经证实：未能表明没有该改动时检查会失败，或有检查、门禁不稳定或未通过",
    ),
    "attention.reviewed": ("reviewed, not tested: there is no check", "已审查，未测试：没有检查"),
    "attention.refused": ("refused: {detail}", "请求被拒绝：{detail}"),
    "attention.warning": ("{detail}", "{detail}"),
    "attention.reopened": (
        "reopened, and not done again: {detail}",
        "已重新打开，尚未重做：{detail}",
    ),
    "attention.shelved": (
        "its changes are shelved, with any edits of yours made in them meanwhile; "
        "`git restore --source {detail} -- FILE` brings a file back",
        "其改动已搁置（含你在此期间的修改）；用 `git restore --source {detail} -- 文件` 可取回文件",
    ),
    "attention.gate_red": (
        "this command of the gate fails: {detail}",
        "该门禁命令未通过：{detail}",
    ),
    "attention.backlog_unreadable": (
        "the run could not read an edit of the backlog, and went on without it: {detail}",
        "运行时无法读取对任务列表的修改，已沿用之前的内容：{detail}",
    ),
}
