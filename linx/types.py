"""The values and errors that the SDK's methods take, return and raise."""

from linx.domain.approval import (
    Answer,
    Approval,
    Audit,
    Choice,
    Decider,
    Decision,
    Decline,
    FormField,
    Grant,
    Mode,
    Question,
    Request,
    Verdict,
)
from linx.domain.checkpoints import TurnReversal
from linx.domain.config import Homes, McpServer
from linx.domain.delivery.backlog import Backlog, Hindrance, Obstacle, Summary
from linx.domain.delivery.events import NoticeKind, Phase
from linx.domain.delivery.evidence import (
    Attempt,
    Breakage,
    CheckOutcome,
    CheckRun,
    Fault,
    Finding,
    ReportedTests,
    Review,
    ReviewVerdict,
    Standing,
    Strength,
)
from linx.domain.delivery.issue import (
    Blocker,
    CiOutcome,
    Delivery,
    DeliveryState,
    Issue,
    IssueStatus,
    PullRequestStatus,
    Task,
    TaskStatus,
)
from linx.domain.delivery.policy import (
    Gate,
    GateTime,
    KeptOptions,
    Policy,
    RecoveryPolicy,
    RunOptions,
    WorktreeSetup,
)
from linx.domain.delivery.result import (
    AttentionItem,
    ClusterState,
    ClusterStatus,
    Ending,
    HeldEdit,
    Holder,
    Preview,
    Reversal,
    RunResult,
    RunState,
    Status,
)
from linx.domain.delivery.run_view import LoggedEvent, RunOverview, RunRecord
from linx.domain.delivery.spending import AgentCall, Engine, Spending
from linx.domain.delivery.steering import Instruction, Outlook, Receipt, TaskAction
from linx.domain.delivery.tree import ChangeKind, FileChange
from linx.domain.delivery.weakening import Suspect
from linx.domain.diagnosis import Diagnosis
from linx.domain.dialects import Api
from linx.domain.errors import (
    AgentFailure,
    BadInput,
    FailureClass,
    LinxError,
    NobodyToAsk,
    NotFound,
    NotSignedIn,
    PodUnreachable,
    StorageError,
)
from linx.domain.events import EndReason, NoteLevel, PlanEntry, Refusal
from linx.domain.forge import ForgeError, ForgeKind, ForgeLogin, ForgeUnavailable
from linx.domain.login import ClientCredentials, Login, LoginMethod
from linx.domain.loop.discovery import Doc, Docs
from linx.domain.loop.handover import Destination, Parcel, Pulled, RunAway
from linx.domain.loop.issue_doc import IssueDoc
from linx.domain.loop.plan import Analysis, Plan, PlanSource, SetAsideRun
from linx.domain.loop.pull_request import Feedback, PullRequestPlan
from linx.domain.mcp import FunctionTool
from linx.domain.model_options import ModelOptions
from linx.domain.providers import Connection, Credential, Provider
from linx.domain.record import Record
from linx.domain.report import Report, RunReport, TaskReport, Work
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.sync import Change, Page, PodStatus, Synced
from linx.domain.thread import (
    Attachment,
    Author,
    Message,
    MessageStatus,
    NativeReply,
    Part,
    PartKind,
    Role,
    ThreadRecord,
)
from linx.domain.tools import Diff, ToolKind, ToolStatus, ToolUse
from linx.domain.turn import Turn
from linx.domain.usage import ContextUse, Usage
from linx.ports.agent import AgentCommand
from linx.ports.commands import CommandResult
from linx.ports.detached import Launch, Steered, SupportsInstructions
from linx.ports.identity import Dialogue
from linx.ports.loop_files import RunInProgress
from linx.ports.model import ModelInfo
from linx.protocols.symphony import IssueState
from linx.services.backends import BackendInfo
from linx.services.delivery.run import Run
from linx.services.models import ModelList
from linx.services.session.sessions import Match

__all__ = [
    "AgentCall",
    "AgentCommand",
    "AgentFailure",
    "Analysis",
    "Answer",
    "Api",
    "Approval",
    "Attachment",
    "Attempt",
    "AttentionItem",
    "Audit",
    "Author",
    "BackendInfo",
    "Backlog",
    "BadInput",
    "Blocker",
    "Breakage",
    "Change",
    "ChangeKind",
    "CheckOutcome",
    "CheckRun",
    "Choice",
    "CiOutcome",
    "ClientCredentials",
    "ClusterState",
    "ClusterStatus",
    "CommandResult",
    "Connection",
    "ContextUse",
    "Credential",
    "Decider",
    "Decision",
    "Decline",
    "Delivery",
    "DeliveryState",
    "Destination",
    "Diagnosis",
    "Dialogue",
    "Diff",
    "Doc",
    "Docs",
    "EndReason",
    "Ending",
    "Engine",
    "FailureClass",
    "Fault",
    "Feedback",
    "FileChange",
    "Finding",
    "ForgeError",
    "ForgeKind",
    "ForgeLogin",
    "ForgeUnavailable",
    "FormField",
    "FunctionTool",
    "Gate",
    "GateTime",
    "Grant",
    "HeldEdit",
    "Hindrance",
    "Holder",
    "Homes",
    "Instruction",
    "Issue",
    "IssueDoc",
    "IssueState",
    "IssueStatus",
    "KeptOptions",
    "Launch",
    "LinxError",
    "LoggedEvent",
    "Login",
    "LoginMethod",
    "Match",
    "McpServer",
    "Message",
    "MessageStatus",
    "Mode",
    "ModelInfo",
    "ModelList",
    "ModelOptions",
    "NativeReply",
    "NobodyToAsk",
    "NotFound",
    "NotSignedIn",
    "NoteLevel",
    "NoticeKind",
    "Obstacle",
    "Outlook",
    "Page",
    "Parcel",
    "Part",
    "PartKind",
    "Phase",
    "Plan",
    "PlanEntry",
    "PlanSource",
    "PodStatus",
    "PodUnreachable",
    "Policy",
    "Preview",
    "Provider",
    "PullRequestPlan",
    "PullRequestStatus",
    "Pulled",
    "Question",
    "Receipt",
    "Record",
    "RecoveryPolicy",
    "Refusal",
    "Report",
    "ReportedTests",
    "Request",
    "Reversal",
    "Review",
    "ReviewVerdict",
    "Role",
    "Run",
    "RunAway",
    "RunInProgress",
    "RunOptions",
    "RunOverview",
    "RunRecord",
    "RunReport",
    "RunResult",
    "RunState",
    "SessionRecord",
    "SessionStatus",
    "SetAsideRun",
    "Spending",
    "Standing",
    "Status",
    "Steered",
    "StorageError",
    "Strength",
    "Summary",
    "SupportsInstructions",
    "Suspect",
    "Synced",
    "Task",
    "TaskAction",
    "TaskReport",
    "TaskStatus",
    "ThreadRecord",
    "ToolKind",
    "ToolStatus",
    "ToolUse",
    "Turn",
    "TurnReversal",
    "Usage",
    "Verdict",
    "Work",
    "WorktreeSetup",
]
