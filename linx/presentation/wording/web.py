"""What the web page and `linx web` say, as `key: (English, Chinese)`. Only they load it."""

from linx.presentation.wording import Language, Translator

WORDS = {
    # The frame
    "web.inbox": ("Inbox", "待办"),
    "web.runs": ("Runs", "运行"),
    "web.threads": ("Threads", "对话"),
    "web.devices": ("Devices", "设备"),
    "web.sections": ("Sections", "栏目"),
    "web.pages": ("Pages", "分页"),
    "web.skip": ("Skip to the content", "跳到正文"),
    "web.waiting_count": ("waiting", "项待处理"),
    "web.offline": ("Cannot reach linx. Trying again…", "无法连接 linx，正在重试……"),
    "web.not_sent": (
        "No reply from linx, so this may not have arrived. What you typed is kept. Try again.",
        "linx 没有响应，操作可能未送达。已输入的内容仍在，请重试。",
    ),
    "web.stale": (
        "This no longer waits. What you typed is kept here.",
        "此项已不再等待。你输入的内容仍保留在这里。",
    ),
    "web.dismiss": ("Dismiss", "关闭"),
    "web.newer": ("Newer", "较新"),
    "web.older": ("Older", "较早"),
    "web.page_of": ("Page {number} of {pages}", "第 {number} 页，共 {pages} 页"),
    "web.bad_page": ("A page's number is from 1 to {most:,}.", "页码应在 1 到 {most:,} 之间。"),
    "web.too_long": (
        "That is over {most:,} characters. Shorten it.",
        "内容超过 {most:,} 个字符，请缩短。",
    ),
    "web.problem.400": ("That did not work", "操作未成功"),
    "web.problem.404": ("Nothing here", "这里没有内容"),
    "web.problem.500": ("Something went wrong", "出错了"),
    "web.no_page": ("There is no page at this address.", "此地址没有对应的页面。"),
    "web.unexpected": ("Unexpected {name}: {error}.", "意外错误 {name}：{error}。"),
    "web.details": ("The details are in {log}.", "详情见 {log}。"),
    "web.to_inbox": ("Go to the inbox", "前往待办"),
    # Signing in
    "web.sign_in": ("Sign in", "登录"),
    "web.sign_in.how": (
        "Open the address that “linx web” printed, scan its QR code, or paste it here.",
        "请打开“linx web”打印的地址、扫描其二维码，或把地址粘贴到这里。",
    ),
    "web.sign_in.wrong": (
        "That address is wrong, revoked or over a day old. Start “linx web” again for a new one, "
        "or add a device from one that is signed in.",
        "该地址有误、已被撤销或已超过一天。请重新启动“linx web”获取新地址，"
        "或在已登录的设备上添加设备。",
    ),
    "web.sign_in.slow_down": (
        "Too many wrong addresses. Wait a minute, then try again.",
        "错误次数过多，请等待一分钟后重试。",
    ),
    "web.sign_in.broken": (
        "Nobody can sign in now. The terminal that runs “linx web” says why.",
        "目前无法登录。原因请查看运行“linx web”的终端。",
    ),
    "web.address": ("Sign-in address", "登录地址"),
    # The inbox
    "web.waiting": ("Waiting for you", "等你处理"),
    "web.empty": ("Nothing needs you", "暂无待办"),
    "web.empty.how": (
        "When an agent asks to do something or has a question, it shows here at once.",
        "智能体请求操作或提出问题时，会立即显示在这里。",
    ),
    "web.pod_away": (
        "Your Pod cannot be reached, so other machines’ requests are missing.",
        "无法连接你的 Pod，因此看不到其他机器的请求。",
    ),
    "web.request": ("Request", "请求"),
    "web.kind.command": ("Run a command", "运行命令"),
    "web.kind.edit": ("Change files", "修改文件"),
    "web.kind.read": ("Read files", "读取文件"),
    "web.kind.fetch": ("Reach the network", "访问网络"),
    "web.kind.other": ("Use a tool", "使用工具"),
    "web.kind.plan": ("Carry out a plan", "执行计划"),
    "web.kind.question": ("A question", "提问"),
    "web.task": ("Task {id}", "任务 {id}"),
    "web.elsewhere": ("another machine", "另一台机器"),
    "web.deadline": ("Expires ", "截止："),
    "web.no_deadline": ("No deadline", "不限时"),
    "web.in_folder": ("in", "目录"),
    "web.deletes": ("This deletes files.", "此操作会删除文件。"),
    "web.new_file": ("new file", "新文件"),
    "web.no_diff": ("The request holds no diff.", "此请求不含差异内容。"),
    "web.allow": ("Allow", "允许"),
    "web.refuse": ("Refuse", "拒绝"),
    "web.refuse.why": ("Refuse with a reason", "拒绝并说明原因"),
    "web.reason": ("What should the agent do instead?", "希望智能体改为怎么做？"),
    "web.refuse.send": ("Refuse and send", "拒绝并发送"),
    "web.grant": ("Allow, and stop asking", "允许且不再询问"),
    "web.grant.what": ("What to allow", "允许的范围"),
    "web.grant.exact": ("Exactly this", "仅限此项"),
    "web.grant.wider": ("This and similar ones", "此项及同类操作"),
    "web.grant.session": ("For this Session", "本次会话内"),
    "web.grant.always": ("Always in this repo", "在此仓库始终允许"),
    "web.no_rule": (
        "No rule can cover this request. Allow it once instead.",
        "没有规则能涵盖此请求，请改为允许一次。",
    ),
    "web.answer": ("Send answer", "发送答复"),
    "web.go_on": ("Go on", "继续"),
    "web.decline": ("Decline", "不回答"),
    "web.yes": ("Yes", "是"),
    "web.no": ("No", "否"),
    "web.optional": ("optional", "可选"),
    "web.one_a_line": ("one on each line", "每行一项"),
    "web.required": ("“{field}” needs an answer.", "请填写“{field}”。"),
    "web.not_offered": ("Pick one of the choices for “{field}”.", "请为“{field}”选择给出的选项。"),
    "web.not_integer": ("“{field}” takes a whole number.", "“{field}”应为整数。"),
    "web.not_number": ("“{field}” takes a number.", "“{field}”应为数字。"),
    "web.verdict.accept": ("Allowed.", "已允许。"),
    "web.verdict.accept_for_session": ("Allowed for this Session.", "已在本次会话内允许。"),
    "web.verdict.accept_always": ("Allowed in this repo from now on.", "已在此仓库始终允许。"),
    "web.verdict.decline": ("Refused.", "已拒绝。"),
    "web.verdict.cancel": ("Cancelled.", "已取消。"),
    "web.answered": ("Answer sent.", "答复已发送。"),
    "web.declined": ("Declined.", "已选择不回答。"),
    "web.too_late": (
        "Already decided, so your answer did not count. {outcome}",
        "此项已有结果，你的答复未生效。{outcome}",
    ),
    "web.outcome.approved": ("It was allowed {who}.", "已{who}允许。"),
    "web.outcome.rejected": ("It was refused {who}.", "已{who}拒绝。"),
    "web.outcome.resolved": ("It was answered {who}.", "已{who}答复。"),
    "web.outcome.cancelled": ("It was declined {who}.", "已{who}选择不回答。"),
    "web.outcome.nobody": ("Nobody answered in time.", "无人及时答复。"),
    "web.outcome.session": ("Its turn ended before anyone answered.", "答复之前，该轮已经结束。"),
    "web.outcome.gone": (
        "It has expired, or the process that asked has ended.",
        "请求已过期，或发出请求的进程已结束。",
    ),
    "web.by.device": ("on {device}", "在 {device} 上"),
    "web.by.person": ("in the terminal or another program", "在终端或其他程序中"),
    "web.by.pod": ("in your Pod", "在你的 Pod 中"),
    "web.by.rule": ("by a rule", "按规则"),
    "web.by.grant": ("by a grant", "按已有授权"),
    "web.by.secretary": ("by the Secretary", "由秘书"),
    # Threads
    "web.search": ("Search", "搜索"),
    "web.search.label": ("Search all Threads", "搜索全部对话"),
    "web.threads.none": ("No Threads yet", "还没有对话"),
    "web.threads.none.how": (
        "Start one in a terminal with “linx” or “linx chat”, and read it here.",
        "在终端运行“linx”或“linx chat”开始对话，即可在这里阅读。",
    ),
    "web.threads.no_match": ("No Thread matches", "没有匹配的对话"),
    "web.threads.no_match.how": (
        "One Message has to hold every word. Try fewer words.",
        "须有一条消息包含全部关键词，请减少关键词再试。",
    ),
    "web.threads.no_more": ("No more Threads", "没有更多对话"),
    "web.untitled": ("Untitled", "未命名"),
    "web.thread.empty": ("Nothing has been said yet", "还没有消息"),
    "web.thread.resume": ("Go on in a terminal:", "在终端继续："),
    "web.worker": ("worker", "执行者"),
    "web.author.user": ("You", "你"),
    "web.author.secretary": ("Secretary", "秘书"),
    "web.author.agent": ("Agent", "智能体"),
    "web.thought": ("Thinking", "思考过程"),
    "web.incomplete": ("cut short", "未完成"),
    "web.failed": ("failed", "失败"),
    # Devices
    "web.devices.about": (
        "These browsers can read everything here and answer for you.",
        "这些浏览器可以查看这里的全部内容，并代表你作出答复。",
    ),
    "web.device.add": ("Add a device", "添加设备"),
    "web.device.add.how": (
        "Scan this with the other device, or open the address there. It works for a day, and is "
        "shown only now. Whoever has it can answer for you.",
        "请用另一台设备扫码，或在其上打开此地址。地址一天内有效，且只显示这一次。持有它的人可以代表你作出答复。",
    ),
    "web.device.code": ("QR code of the sign-in address", "登录地址的二维码"),
    "web.device.own": ("this device", "本设备"),
    "web.device.loopback": (
        "This address works only on this computer. For a phone, start “linx web” with --host, or "
        "set link under [notify] in config.toml.",
        "此地址仅在本机可用。若要用手机访问，请用 --host 启动“linx web”，"
        "或在 config.toml 的 [notify] 下设置 link。",
    ),
    "web.sign_out": ("Sign out", "退出登录"),
    "web.addresses": ("Sign-in addresses", "登录地址"),
    "web.addresses.about": (
        "Revoking an address also signs out the devices that it let in.",
        "撤销地址时，通过它登录的设备也会退出。",
    ),
    "web.address.used": ("Devices: {count}", "已登录设备：{count}"),
    "web.revoke": ("Revoke", "撤销"),
    "web.revoke.all": ("Sign out everywhere", "退出所有设备"),
    "web.revoke.own": (
        "This signs out this device too. Go on?",
        "本设备也会退出登录。是否继续？",
    ),
    "web.revoked": ("Revoked.", "已撤销。"),
    "web.done": ("Done", "完成"),
    # The command
    "web.cli.install": (
        "The web page needs the `web` extra. Install it with `{python} -m pip install "
        "'linx[web]'`, or in a checkout run `scripts/run web`.",
        "网页需要 `web` 附加依赖。请运行 `{python} -m pip install 'linx[web]'`，"
        "或在源码目录中运行 `scripts/run web`。",
    ),
    "web.cli.serving": (
        "Open that address to sign a browser in. It works for a day, so keep it to yourself. "
        "Ctrl+C ends the server.",
        "打开上面的地址即可让浏览器登录。地址一天内有效，请勿外传。按 Ctrl+C 结束服务。",
    ),
    "web.cli.loopback": (
        "Only this machine can reach it. From another, use `ssh -L {port}:127.0.0.1:{port}`; "
        "for a phone, see --host in `linx web --help`.",
        "目前只有本机可以访问。其他电脑请用 `ssh -L {port}:127.0.0.1:{port}`；"
        "手机请参见 `linx web --help` 中的 --host。",
    ),
    "web.cli.insecure": (
        "This is plain HTTP: whoever can read this network can sign in as you.",
        "当前为明文 HTTP：能监听此网络的人都可以冒充你登录。",
    ),
    "web.cli.columns": ("ID SINCE UNTIL WHAT", "ID 开始 截止 说明"),
    "web.cli.device": ("device: {name}, by address {address}", "设备：{name}，经由地址 {address}"),
    "web.cli.address": ("sign-in address", "登录地址"),
    "web.cli.none": (
        "No device is signed in, and no address is open. `linx web` prints one.",
        "没有已登录的设备，也没有有效的地址。运行 `linx web` 可获得地址。",
    ),
    "web.cli.revoked": (
        "Addresses and devices revoked: {count}.",
        "已撤销的地址和设备：{count} 个。",
    ),
}


class PageTranslator(Translator):
    """A Translator that also knows the web page's sentences."""

    def __call__(self, key: str, /, **facts: object) -> str:
        if key not in WORDS:
            return super().__call__(key, **facts)
        english, chinese = WORDS[key]
        return (chinese if self.language is Language.ZH else english).format(**facts)
