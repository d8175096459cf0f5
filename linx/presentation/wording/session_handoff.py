"""What is said as a Session leaves for a cluster and comes back, as `key: (English, Chinese)`."""

WORDS = {
    "away.plan_mode": (
        "In plan mode the agent may only read, and on a cluster it changes files. "
        "To allow that, first type /mode edits.",
        "plan 模式下智能体只能读取，而在集群上它会修改文件。如要允许，请先输入 /mode edits。",
    ),
    "away.no_goal": (
        "Nothing was asked for yet. Say what to do: /handoff {cluster} TEXT",
        "还没有提出任何要求。请说明要做什么：/handoff {cluster} 内容",
    ),
    "away.work": (
        "{agent} goes on unattended: it edits files and runs ordinary commands unasked",
        "{agent} 将在无人值守下继续：修改文件和运行普通命令都不再询问",
    ),
    "away.gate": ("it is held to the gate: {commands}", "须通过门禁：{commands}"),
    "away.setup": ("its folder is set up with: {command}", "工作目录的准备命令：{command}"),
    "away.conversation": ("this conversation, and your rules", "本次对话及你的规则"),
    "away.secrets": ("the secrets files {names}", "机密文件 {names}"),
    "away.settings": (
        "grants, MCP servers, images, model options and the agent's arguments",
        "授权、MCP 服务器、图片、模型选项和智能体的参数",
    ),
    "away.ask": (
        "End the Session here, and go on there? [y/N] ",
        "结束本机会话，转到集群继续？[y/N] ",
    ),
    "away.stays": (
        "Nothing was sent. Send a message to go on here.",
        "未发送任何内容。发送消息即可在本机继续。",
    ),
    "away.leaves": (
        "Handing this Session to the cluster {cluster}.",
        "正在把本会话交给集群 {cluster}。",
    ),
    "away.never_left": (
        "The hand-over did not go through, so the Session is still here.",
        "移交未能完成，会话仍在本机。",
    ),
    "away.sent": (
        "The work goes on on {cluster}, and needs this machine no more. Follow it with "
        "`linx loop watch` in {folder}. Resuming the Session brings it back.",
        "工作将在 {cluster} 上继续，不再需要本机。可在 {folder} 中用 `linx loop watch` 查看。"
        "恢复会话即可取回成果。",
    ),
    "away.in_doubt": (
        "The hand-over was cut off, and {cluster} may or may not have the work. "
        "Resume the Session to find out.",
        "移交被中断，{cluster} 可能已接手，也可能没有。恢复会话即可确认。",
    ),
    "away.fails": ("Merged with your changes, {cause}.", "与你的改动合并后：{cause}。"),
    "away.unproven": (
        "No check has proven that together with your changes to {names}.",
        "它与你对 {names} 的改动合并后，尚未得到任何检查的证实。",
    ),
    "away.pulled": (
        "That was a Session's work. `linx --resume {id}` brings its Messages, and any changes "
        "that were not accepted.",
        "这是一个会话的工作。`linx --resume {id}` 会取回它的消息以及尚未验收的改动。",
    ),
    "away.away": (
        "This Session is still on the cluster {cluster}. Resume it later. In {folder}, "
        "`linx loop watch` follows it, and `linx loop pull --take` ends it there.",
        "本会话仍在集群 {cluster} 上，请稍后再恢复。在 {folder} 中，可用 `linx loop watch` 查看，"
        "或用 `linx loop pull --take` 结束它。",
    ),
    "away.stuck": (
        "This Session was handed to the cluster {cluster}, and cannot come back yet. {cause}\n"
        "The command that pulls is `linx loop pull`, in {folder}. Then resume the Session again.",
        "本会话已交给集群 {cluster}，暂时无法取回。{cause}\n"
        "取回命令是在 {folder} 中运行 `linx loop pull`，之后再恢复会话。",
    ),
    "away.accepted": (
        "Back from {cluster}: a review accepted the work, and the gate passed.",
        "已从 {cluster} 取回：工作已通过审查和门禁。",
    ),
    "away.gate_red": (
        "Back from {cluster}: a review accepted the work, but the gate still fails.",
        "已从 {cluster} 取回：工作已通过审查，但门禁仍未通过。",
    ),
    "away.gate_open": (
        "Back from {cluster}: a review accepted the work, but the last checks were not made.",
        "已从 {cluster} 取回：工作已通过审查，但运行在最后的检查之前结束。",
    ),
    "away.reviewed": (
        "Back from {cluster}: a review accepted the work, and linx ran no test.",
        "已从 {cluster} 取回：工作已通过审查，linx 未运行任何测试。",
    ),
    "away.unfinished": (
        "Back from {cluster}, with work that was not accepted: {cause}.",
        "已从 {cluster} 取回，工作未通过验收：{cause}。",
    ),
    "away.stopped": ("the run ended first", "运行已提前结束"),
    "away.unchanged": ("No file was changed.", "没有文件被改动。"),
    "away.changed": (
        "It changed {names}. The project is in `{folder}` again.",
        "改动了 {names}。项目已回到 `{folder}`。",
    ),
    "away.clash": (
        "Its changes are not in the folder, as they conflict with yours to {names}. "
        "They are kept in `{ref}`.",
        "其改动与你对 {names} 的改动冲突，未写入目录，已保存在 `{ref}`。",
    ),
}
