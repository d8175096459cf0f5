"""The wording of a run's other engines and its budgets, in English and Chinese."""

WORDS = {
    "label.reviewer": ("Review", "复核"),
    "label.fallback": ("Fallback", "备用引擎"),
    "label.in_all": ("Cost in all", "累计费用"),
    "sheet.reviewer": ("{engine} judges each task", "由 {engine} 复核每个任务"),
    "sheet.fallback": (
        "{engine} takes over during a usage limit",
        "达到用量上限期间由 {engine} 接手",
    ),
    "sheet.paid_by": ("{text}; paid by {payer}", "{text}；付费方式：{payer}"),
    "sheet.cost": (
        "stops at a cost of {most}, of which {spent} is spent",
        "费用达到 {most} 时停止，已花费 {spent}",
    ),
    "sheet.cost_spent": (
        "no agent will be called: {spent} of {most} is spent. Raise --max-cost to go on",
        "不会再调用任何智能体：预算 {most}，已花费 {spent}。请提高 --max-cost 后继续",
    ),
    "sheet.task_minutes": (
        "fails a task after {minutes:g} minutes of work",
        "单个任务工作超过 {minutes:g} 分钟即判为失败",
    ),
    "note.judges_itself": (
        "What {engine} does as the fallback, it also judges, in a fresh session.",
        "{engine} 作为备用引擎完成的工作，也由它在新会话中复核。",
    ),
    "notice.fallback": (
        "usage limit reached, so the fallback takes over: {detail}",
        "已达用量上限，由备用引擎接手：{detail}",
    ),
    "notice.fallback_failed": (
        "the fallback cannot work, so the run waits for the reset: {detail}",
        "备用引擎无法工作，等待用量重置：{detail}",
    ),
    "notice.engine_back": ("going back to {detail}", "改回使用 {detail}"),
    "notice.cost_unknown": (
        "{detail} reported no cost, so --max-cost cannot hold",
        "{detail} 没有报告费用，--max-cost 无法生效",
    ),
    "ending.out_of_money": (
        "Ended at the cost limit, with the work kept. Run again with a higher --max-cost to go on.",
        "已到费用上限，已有工作均已保留。提高 --max-cost 后再次运行即可继续。",
    ),
    "ending.cost_unknown": (
        "Ended: an engine reports no cost. Name another, or run again with `--max-cost none`.",
        "运行结束：有引擎不报告费用。请换用其他引擎，或加上 `--max-cost none` 再次运行。",
    ),
    "fault.too_long": ("not accepted: it took too long", "未验收：用时超过上限"),
    "cost.about": ("about {cost}", "约 {cost}"),
    "cost.at_least": ("at least {cost}", "至少 {cost}"),
    "report.done_by": ("Done by {names}", "执行：{names}"),
    "report.worked_on_by": ("Worked on by {names}", "执行：{names}"),
    "report.judged_by": ("Judged by {names}", "复核：{names}"),
}
