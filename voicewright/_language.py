def _(message: str, **values: object) -> str:
    return message.format(**values) if values else message


def relayed(words: str) -> str:
    return words


def current_language() -> str:
    return "en"


def use_language(code: str) -> None: ...
