"""What linx asks and says while it helps a person to a model, or to a key that works.

A pair is the label and the detail of one row in a list to pick from.
"""

from linx.domain.session import BUILT_IN

WELCOME = "Welcome. How do you want to start?"
LINX_LOGIN = ("Log in to LinX", "its models, and your history in your Pod")
PROVIDER_KEY = ("Use a provider's key", "OpenRouter, DeepSeek, Ollama and others")
EMBEDDED_MODEL = ("Run the embedded model", "small, on this machine, chat only")
SOLID_LOGIN = ("Log in to your own Solid server", "uses the keys in that Pod")
OLLAMA = ("Use Ollama", "found running; needs no key")
OTHER_SERVER = ("Another server", "any that speaks the OpenAI API")

AS_BEFORE = f"Starting as you chose before. To choose again: linx --backend {BUILT_IN}"
REMEMBERED = "`linx` will start this way until you connect a model."
CHAT_ONLY = (
    "The embedded model is chat only: it cannot read files or run commands. "
    "Its first message ever downloads it."
)
LOGIN_HAS_NO_MODEL = "That login has no models and no provider key. Choose one of the other ways."

ASK_SOLID_URL = "The address of your Solid server"
ASK_PROVIDER = "Which provider?"
ASK_BASE_URL = "Its base URL, such as https://HOST/v1"
ASK_REGION = "Where is your key from?"
HOME_REGION = "an account in China"
ASK_OPTIONAL_KEY = "Its API key, if it takes one"
ASK_MODEL = "Which model?"
ASK_MODEL_ID = "The id of the model to use"


def installed_agent(name: str) -> tuple[str, str]:
    return f"Work with {name}", "found on this machine; uses its own sign-in"


def key_in_environment(variable: str) -> tuple[str, str]:
    return f"Use {variable}", "from your environment; never stored"


def region(account: str, url: str) -> tuple[str, str]:
    return f"For {account}", url


def ask_key(provider: str) -> str:
    return f"Your {provider} API key"


def lists_no_models(provider: str) -> str:
    return f"{provider} lists no models."


def connected(provider: str) -> str:
    return f"Connected {provider}. `linx ai status` shows it, and /model switches models."


def ask_new_key(provider: str) -> str:
    return f"Enter your {provider} API key to store in your Pod, or nothing to skip: "


def key_stored(provider: str) -> str:
    return f"Stored the {provider} key in your Pod."
