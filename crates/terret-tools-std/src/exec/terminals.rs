use std::time::Duration;

use terret_core::prelude::*;
use terret_core::seam::{Io, Sandbox, Signal};
use terret_core::text::headline;
use tokio::io::AsyncWriteExt;

use super::background::{Background, Table};
use super::patience;
use super::shell::Shell;

/// Wide, so that programs seldom wrap a line.
const SCREEN: Io = Io::Terminal { rows: 50, columns: 200 };
/// A program that has been silent for this long has probably answered.
const QUIET: Duration = Duration::from_millis(300);
/// The usual longest wait for that, in milliseconds.
const USUAL_WAIT: u64 = 3000;
/// How long a program may leave its input unread.
const TYPING: Duration = Duration::from_secs(5);

/// Adds the tools `terminal_open`, `terminal_input`, `terminal_read` and `terminal_close`, for interactive programs.
#[derive(Default, Deserialize, JsonSchema)]
struct Terminals {}

#[async_trait]
impl Plugin for Terminals {
    const NAME: &str = "Terret::Std::Terminals";
    const NEEDS: &[Service] = &[Service::of::<dyn Sandbox>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(Open);
        ctx.tool(Input);
        ctx.tool(Look);
        ctx.tool(Close);
        Ok(())
    }
}

terret_core::register!(Terminals);

fn about(verb: &str, name: &str) -> Intent {
    Intent::new(Kind::Other, format!("{verb} terminal {}", headline(name, 50)))
}

async fn answer(terminal: &Background, timeout: Option<u64>, call: &Call) -> Output {
    terminal.settle(QUIET, patience(timeout, USUAL_WAIT)).await;
    terminal.report(call, as_displayed).await
}

/// Lets a carriage return start its line again, and a backspace take a character back. There is no other emulation.
fn as_displayed(text: String) -> String {
    let line = |line: &str| {
        let mut shown = String::new();
        for character in line.rsplit('\r').find(|draft| !draft.is_empty()).unwrap_or_default().chars() {
            match character {
                '\x08' => drop(shown.pop()),
                '\x07' => {}
                _ => shown.push(character),
            }
        }
        shown
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Run an interactive program, such as a REPL or a debugger, on a named terminal.
#[derive(Deserialize, JsonSchema)]
struct OpenArgs {
    name: String,
    /// Default ["bash"].
    argv: Option<Vec<String>>,
}

impl OpenArgs {
    fn argv(&self) -> Vec<String> {
        self.argv.clone().filter(|argv| !argv.is_empty()).unwrap_or_else(|| vec!["bash".into()])
    }
}

struct Open;

#[async_trait]
impl Tool for Open {
    type Args = OpenArgs;
    const NAME: &str = "terminal_open";

    fn intent(&self, args: &OpenArgs) -> Intent {
        let command =
            shlex::Quoter::new().allow_nul(true).join(args.argv().iter().map(String::as_str)).unwrap_or_default();
        let title = format!("Open terminal {}: {}", headline(&args.name, 50), headline(&command, 200));
        Intent::new(Kind::Execute, title).command(command)
    }

    async fn run(&self, args: OpenArgs, call: &Call) -> Result<Output, ToolError> {
        let terminals = call.ctx().local::<Table<Terminals>>();
        if terminals.get(&args.name).is_ok_and(|earlier| !earlier.has_ended()) {
            return Err(ToolError::new(format!("`{}` is open already; close it, or choose another name", args.name)));
        }
        terminals.remove(&args.name);
        terminals.make_room()?;
        let process = call.ctx().local::<Shell>().open(call.session(), &args.argv(), SCREEN).await?;
        let terminal = Background::watch(call.session(), args.name, process, drop).await?;
        terminals.add(terminal.clone());
        Ok(answer(&terminal, Some(1000), call).await)
    }
}

/// Type into a terminal, and get the response. \n is Enter, and \u0003 is Ctrl-C.
#[derive(Deserialize, JsonSchema)]
struct InputArgs {
    name: String,
    text: String,
}

struct Input;

#[async_trait]
impl Tool for Input {
    type Args = InputArgs;
    const NAME: &str = "terminal_input";

    /// What is typed may well be a command, and so policy is given it as one.
    fn intent(&self, args: &InputArgs) -> Intent {
        let title = format!("Type in {}: {}", headline(&args.name, 50), headline(&args.text, 200).escape_debug());
        Intent::new(Kind::Execute, title).command(args.text.replace('\r', "\n"))
    }

    async fn run(&self, args: InputArgs, call: &Call) -> Result<Output, ToolError> {
        let terminal = call.ctx().local::<Table<Terminals>>().get(&args.name)?;
        if terminal.has_ended() {
            return Ok(Output { failed: true, ..terminal.report(call, as_displayed).await });
        }
        call.session().enclosure().await?.before_command().await?;
        // The Enter key sends a carriage return, which is what a program in raw mode waits for.
        let keys = args.text.replace("\r\n", "\r").replace('\n', "\r");
        let typed = tokio::time::timeout(TYPING, async {
            let mut input = terminal.input.lock().await;
            input.write_all(keys.as_bytes()).await?;
            input.flush().await
        });
        typed.await.map_err(|_| ToolError::new("the program is not reading its input, so only a part was typed"))??;
        Ok(answer(&terminal, None, call).await)
    }
}

/// Wait for a terminal's new output.
#[derive(Deserialize, JsonSchema)]
struct LookArgs {
    name: String,
    /// Most milliseconds to wait; default 3000.
    timeout: Option<u64>,
}

struct Look;

#[async_trait]
impl Tool for Look {
    type Args = LookArgs;
    const NAME: &str = "terminal_read";
    const TRAITS: Traits = Traits::PURE;

    fn intent(&self, args: &LookArgs) -> Intent {
        about("Read", &args.name)
    }

    async fn run(&self, args: LookArgs, call: &Call) -> Result<Output, ToolError> {
        let terminal = call.ctx().local::<Table<Terminals>>().get(&args.name)?;
        Ok(answer(&terminal, args.timeout, call).await)
    }
}

/// Close a terminal, killing its program.
#[derive(Deserialize, JsonSchema)]
struct CloseArgs {
    name: String,
}

struct Close;

#[async_trait]
impl Tool for Close {
    type Args = CloseArgs;
    const NAME: &str = "terminal_close";
    const TRAITS: Traits = super::OWN_PROCESS;

    fn intent(&self, args: &CloseArgs) -> Intent {
        about("Close", &args.name)
    }

    async fn run(&self, args: CloseArgs, call: &Call) -> Result<Output, ToolError> {
        let terminals = call.ctx().local::<Table<Terminals>>();
        let terminal = terminals.get(&args.name)?;
        terminal.stop(&[Signal::Kill]).await;
        terminals.remove(&args.name);
        Ok(Output { failed: false, ..terminal.report(call, as_displayed).await })
    }
}
