"""What a run says while it goes, as `key: (English, Chinese)`."""

WORDS = {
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
    "phase.counter_check": (
        "counter-checks, where failures are usual: new tests on old code, then old tests on new",
        "反向验证，出现失败是常见的：先用新测试验证旧代码，再用旧测试验证新代码",
    ),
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
}
