"""What is said as a run leaves for a cluster and comes back, as `key: (English, Chinese)`."""

WORDS = {
    "label.leaves": ("Leaves this machine", "将离开本机"),
    "label.stays": ("Stays here", "留在本机"),
    "label.pulled": ("Pulled", "已取回"),
    "parcel.cluster": (
        "{cluster}, with the git remote {remote}",
        "{cluster}，git 远程仓库为 {remote}",
    ),
    "parcel.workers": ("workers that are up: {names}", "在线的工作机：{names}"),
    "parcel.unfit": (
        "these lack an engine of the run or its sandbox, and take no part: {names}",
        "这些工作机缺少本次运行的引擎或沙箱，不会参与：{names}",
    ),
    "parcel.no_worker": (
        "no worker can take the run now, so it waits for one: `linx worker {cluster}`",
        "目前没有工作机能接手，运行会一直等待：`linx worker {cluster}`",
    ),
    "parcel.jobs": ("Tasks at a time: {jobs}", "同时进行的任务数：{jobs}"),
    "parcel.setup": (
        "each worker sets the project up with `{command}`",
        "每台工作机用 `{command}` 准备项目环境",
    ),
    "parcel.own_setup": (
        "each worker installs what the project's manifests name; worktree.setup in project.json "
        "can name a command for that",
        "每台工作机按项目的依赖清单自行安装；也可在 project.json 的 worktree.setup 中指定命令",
    ),
    "parcel.pays": (
        "each worker uses its own agents and keys, and its own deny rules bind too",
        "每台工作机使用自己的智能体和密钥，其拒绝规则同样生效",
    ),
    "parcel.files": ("the project's files ({count})", "项目文件（{count} 个）"),
    "parcel.uncommitted": ("your uncommitted changes to {names}", "你未提交的改动：{names}"),
    "parcel.docs": ("the docs {names}", "开发文档 {names}"),
    "parcel.history": (
        "the branch's history, for the whole repository",
        "当前分支在整个仓库范围内的历史",
    ),
    "parcel.not_secret": (
        "named like secrets files, and let go by --not-secret: {names}",
        "名称像机密文件、但由 --not-secret 放行的文件：{names}",
    ),
    "parcel.terms": (
        "the Tasks with their evidence, your rules and the budgets",
        "任务及其证据、你的规则和预算",
    ),
    "parcel.readers": (
        "whoever can read the remote sees all this, and the agents' transcripts",
        "能读取远程仓库的人都能看到以上内容以及智能体的对话记录",
    ),
    "parcel.never": ("your keys, and all that git ignores", "你的密钥，以及 git 忽略的所有文件"),
    "parcel.secrets": (
        "the secrets files {names}; to send one that holds no secret, add --not-secret GLOB",
        "机密文件 {names}；如需发送其中不含机密的文件，请加上 --not-secret 通配符",
    ),
    "parcel.shallow": (
        "the history, as this clone has only part of it",
        "提交历史，因为此克隆只含其中一部分",
    ),
    "parcel.secret_history": (
        "the history, as it has secrets in {names}",
        "提交历史，因为其中的 {names} 含有机密",
    ),
    "parcel.left_out": (
        "too large, unreadable, or no text doc: {names}",
        "过大、不可读或不是文本文档：{names}",
    ),
    "sheet.sandbox.demanded": (
        "on; only workers that have one take the run",
        "开启；只有带沙箱的工作机会接手",
    ),
    "sheet.sandbox.workers": (
        "as each worker has it, which is on unless it was started with --no-sandbox",
        "由各工作机决定；除非以 --no-sandbox 启动，否则均为开启",
    ),
    "note.pull": (
        "Your folder stays as it is until the work is pulled, and you can go on editing there.",
        "取回之前你的目录保持不变，你可以继续编辑。",
    ),
    "ask.hand_off": (
        "Stop the run here, and go on there? [y/N] ",
        "停止本机上的运行，转到集群继续？[y/N] ",
    ),
    "remedy.hand_off": ("Add -y to hand it over.", "要移交请加 -y。"),
    "handoff.cancelled": ("Nothing was handed over.", "未移交任何内容。"),
    "handover.done": (
        "The run {run} is on {cluster}, and needs this machine no more.\n"
        "Follow it with `{command} watch`, and get its work with `{command} pull`.",
        "运行 {run} 已交给 {cluster}，不再需要本机。\n"
        "用 `{command} watch` 查看进展，用 `{command} pull` 取回成果。",
    ),
    "pulled.goes_on": (
        "{cluster} is still at work. Pull again later, or end it with `{command} pull --take`.",
        "运行仍在 {cluster} 上继续。请稍后再取回，或用 `{command} pull --take` 结束它。",
    ),
    "pulled.failed": (
        "The run ended on {cluster} with an error: {error}",
        "运行在 {cluster} 上因错误而结束：{error}",
    ),
    "pulled.given_up": (
        "The run is no longer with {cluster}, and is unfinished. To go on, run its command again.",
        "运行已不在 {cluster} 上，且尚未完成。要继续，请再次执行原命令。",
    ),
    "pulled.changed": ("changes to {names}", "以下文件的改动：{names}"),
    "pulled.nothing": ("no new changes", "没有新的改动"),
    "pulled.unchecked": (
        "merged with your changes to {names}; no check here has proven the two together",
        "已与你对 {names} 的改动合并；合并结果未能在本机通过检查得到证实",
    ),
    "pulled.failure": ("merged with your changes, {cause}", "与你的改动合并后：{cause}"),
    "attention.merge_unproven": (
        "the cluster's work was merged with your changes to {detail}, and no check has proven "
        "the two together",
        "集群的成果已与你对 {detail} 的改动合并，合并结果尚未通过检查得到证实",
    ),
    "attention.merge_fails": (
        "when the cluster's work was merged with your changes, {detail}",
        "集群的成果与你的改动合并后：{detail}",
    ),
    "pulled.commits": ("new commits: {count}", "新提交：{count} 个"),
    "pulled.not_committed": (
        "in your folder, but not committed: {cause}",
        "已写入目录，但未提交：{cause}",
    ),
    "pulled.conflicts": (
        "conflicts for you to settle, in {names}. Your files as they were are in {ref}",
        "以下文件有冲突，需要你解决：{names}。你原来的文件保存在 {ref}",
    ),
}
