//! `trt models`, `trt login` and `trt logout`.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};
use terret_core::Ctx;
use terret_core::kernel::BoxError;
use terret_providers::{ModelSummary, ProviderSummary, Providers};

const LONGEST_LINE: u64 = 16 << 10;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the models that can be used, with their context windows and prices
    Models {
        /// List this provider's alone, and ask it for them even if the profile does not use it
        provider: Option<String>,
        /// Print one JSON object for each provider
        #[arg(long)]
        json: bool,
    },
    /// Store a provider's key, typed unseen or read from stdin
    Login {
        /// Whose key it is [default: the main model's provider]
        provider: Option<String>,
    },
    /// Forget the keys that `trt login` stored
    Logout {
        /// Forget this provider's alone
        provider: Option<String>,
    },
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("this profile has no `Terret::Models` row, so it has no providers; choose another with --profile")]
    NoProviders,
    #[error("say whose key it is: `trt login PROVIDER`, with one of: {0}")]
    WhoseKey(String),
    #[error("no key was given, so nothing was stored")]
    NoKey,
}

pub(crate) async fn run(command: Command, ctx: &Ctx) -> Result<(), BoxError> {
    let providers = ctx.find::<Providers>().ok_or(Error::NoProviders)?;
    match command {
        Command::Models { provider: None, json } => Ok(list(&providers.summaries().await, json)?),
        Command::Models { provider: Some(name), json } => {
            let mut summary = providers.summary(&name).await?;
            let problem = summary.problem.take();
            list(&[summary], json)?;
            problem.map_or(Ok(()), |problem| Err(problem.into()))
        }
        Command::Login { provider } => login(&providers, provider),
        Command::Logout { provider } => {
            match providers.forget_keys(provider.as_deref())?.as_slice() {
                [] => eprintln!("No such key was stored."),
                gone => eprintln!("Forgot the key for {}.", gone.join(", ")),
            }
            Ok(())
        }
    }
}

fn list(providers: &[ProviderSummary], json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if json {
        return providers.iter().try_for_each(|provider| writeln!(out, "{}", serde_json::to_string(provider)?));
    }
    let models: Vec<_> = providers.iter().flat_map(|provider| &provider.models).collect();
    if let Some(width) = models.iter().map(|model| model.id.len()).max() {
        writeln!(out, "  {:width$}  {:>9}  PRICE IN / OUT, PER MILLION", "MODEL", "WINDOW")?;
        for ModelSummary { id, main, window, price } in models {
            let window = window.map_or("unknown".into(), |window| window.to_string());
            let price = price.map_or("unknown".into(), |price| format!("${:.2} / ${:.2}", price.input, price.output));
            writeln!(out, "{} {id:width$}  {window:>9}  {price}", if *main { '*' } else { ' ' })?;
        }
    }
    for ProviderSummary { name, problem, .. } in providers.iter().filter(|p| p.problem.is_some() || p.models.is_empty())
    {
        eprintln!(
            "{}",
            problem.clone().unwrap_or_else(|| format!("{name} has no known model; `trt models {name}` asks it"))
        );
    }
    Ok(())
}

fn login(providers: &Providers, named: Option<String>) -> Result<(), BoxError> {
    let (interactive, names) = (io::stdin().is_terminal(), providers.names());
    let provider = match (named, providers.main_provider()) {
        (Some(provider), _) => provider,
        (None, main) if interactive => {
            let usual = main.unwrap_or_else(|| names[0].into());
            eprint!("Providers: {}\nProvider [{usual}]: ", names.join(", "));
            Some(read_line()?.trim().to_owned()).filter(|typed| !typed.is_empty()).unwrap_or(usual)
        }
        (None, main) => main.ok_or_else(|| Error::WhoseKey(names.join(", ")))?,
    };
    let origin = providers.origin(&provider)?;
    let key = if interactive {
        read_unseen(&format!("Key for {provider}, to be sent only to {origin}: "))?
    } else {
        read_line()?
    };
    if key.trim().is_empty() {
        return Err(Error::NoKey.into());
    }
    eprintln!("Stored the key for {provider} in {}.", providers.store_key(&provider, &key)?.display());
    Ok(())
}

fn read_line() -> io::Result<String> {
    let mut line = String::new();
    io::stdin().lock().take(LONGEST_LINE).read_line(&mut line)?;
    if line.len() as u64 == LONGEST_LINE { Err(io::Error::other("a key can be 16 KiB at most")) } else { Ok(line) }
}

/// Reads a line with the echo off. Ctrl-C ends the line, and not the process, so that the echo comes back.
fn read_unseen(prompt: &str) -> io::Result<String> {
    let stdin = io::stdin();
    let usual = termios::tcgetattr(&stdin)?;
    let (mut quiet, interrupt) = (usual.clone(), usual.special_codes[SpecialCodeIndex::VINTR]);
    quiet.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    quiet.special_codes[SpecialCodeIndex::VEOL] = interrupt;
    termios::tcsetattr(&stdin, OptionalActions::Now, &quiet)?;
    eprint!("{prompt}");
    // A terminal gives one whole line for each read.
    let line = stdin.lock().fill_buf().map(<[u8]>::to_vec);
    termios::tcsetattr(&stdin, OptionalActions::Now, &usual)?;
    eprintln!();
    let line = line?;
    Ok(if line.ends_with(&[interrupt]) { String::new() } else { String::from_utf8_lossy(&line).into() })
}
