"""Assemble the command line, which opens the page when no command is given."""

import io
import os
import sys

import typer
from typer import Option

from runtime.environment import fix_socks_proxy
from runtime.hardware.system import collect_less
from runtime.messages import explain
from runtime.processes.parent import TORCH_VARIABLES
from voicewright._api.storage import tidy_now_and_then
from voicewright._api.workspace import Workspace
from voicewright._cli import conversion, songs, training, voices
from voicewright._cli.terminal import stderr_console

cli = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    # After a command, so that nothing goes that the command was given.
    result_callback=lambda *results, **options: tidy_now_and_then(Workspace()),
)
for command in (
    *(training.demo, training.draft, training.train, training.check, conversion.people),
    *(training.hardware, training.selftest),
    *(conversion.convert, songs.cover, songs.notes, songs.separate, conversion.live),
    *(conversion.readers, conversion.pitch, conversion.presets),
    *(voices.voices, voices.history, voices.rename, voices.delete, voices.blend),
    *(voices.versions, voices.restore, voices.export, voices.weights),
    *(voices.recordings, voices.card, voices.storage),
):
    cli.command()(command)
# A text may start with a dash.
cli.command(context_settings={"ignore_unknown_options": True})(conversion.say)
cli.command("import")(voices.import_voice)


@cli.callback(invoke_without_command=True)
def page(
    context: typer.Context,
    port: int | None = Option(
        None, min=1, max=65535, help="By default the first free one from 7860."
    ),
    browser: bool = Option(True, help="Open the page in your browser."),
    host: str = Option("127.0.0.1", help="The address to listen on. 0.0.0.0 is all."),
    password: str | None = Option(
        None, envvar="VOICEWRIGHT_PASSWORD", help="Ask visitors for this."
    ),
    no_password: bool = Option(
        False, "--no-password", help="Let in anyone who can reach that address."
    ),
) -> None:
    """Turn recordings into a voice, and convert audio into it. With no command, opens the page."""
    if context.invoked_subcommand is None:
        # Late: the commands need no web server.
        from voicewright._server.middleware import Access
        from voicewright._server.space.visitors import on_space

        if on_space():  # It is there to be public, and its own server forwards to this address.
            host = os.environ.get("GRADIO_SERVER_NAME", "0.0.0.0")
            no_password, browser = True, False
        access = Access(host=host, password=password or None, open_to_all=no_password)
        from voicewright._server.launch import serve  # Late: the commands need no Gradio.

        serve(Workspace(), access, port=port, open_browser=browser)


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # Names are stored in UTF-8, whatever the locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    os.environ.update(TORCH_VARIABLES | os.environ)
    fix_socks_proxy()
    collect_less()
    # On Windows, a pipe or a file would get an old code page that lacks most scripts. A printed
    # path keeps its own bytes, even if they are not UTF-8, so that a script can open it.
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)
    try:
        cli(prog_name="voicewright")
    except Exception as error:
        if os.environ.get("VOICEWRIGHT_DEBUG"):
            raise
        stderr_console().print(explain(error, "Set VOICEWRIGHT_DEBUG=1 to see the details."))
        sys.exit(1)
