//! What an editor shows around the conversation: the pickers, and the slash commands.

use terret_core::log::Event;
use terret_core::seam::{Command, CommandInfo, OptionView, SessionOption};
use terret_core::session::Session;

use crate::acp::{self, SessionConfigOptionCategory as Category, SessionUpdate};

/// The option that older clients know as the session's mode.
pub(crate) const MODE: &str = "mode";

/// A session's options as they now stand.
pub(crate) struct Pickers {
    pub(crate) modes: Option<acp::SessionModeState>,
    pub(crate) options: Vec<acp::SessionConfigOption>,
}

impl Pickers {
    pub(crate) fn of(session: &Session) -> Self {
        let mut pickers = Self { modes: None, options: Vec::new() };
        for option in session.ctx().all::<dyn SessionOption>().iter() {
            let Some(view) = option.view(session) else { continue };
            if option.key() == MODE {
                pickers.modes = Some(modes(view.clone()));
            }
            pickers.options.push(select(option.key(), view));
        }
        pickers
    }
}

fn modes(view: OptionView) -> acp::SessionModeState {
    let modes =
        view.choices.into_iter().map(|mode| acp::SessionMode::new(mode.value, mode.name).description(mode.description));
    acp::SessionModeState::new(view.current, modes.collect())
}

fn select(key: &str, view: OptionView) -> acp::SessionConfigOption {
    let category = match key {
        MODE => Some(Category::Mode),
        "model" => Some(Category::Model),
        "effort" => Some(Category::ThoughtLevel),
        _ => None,
    };
    let choices = view.choices.into_iter();
    let choices = choices
        .map(|choice| acp::SessionConfigSelectOption::new(choice.value, choice.name).description(choice.description));
    acp::SessionConfigOption::select(key.to_owned(), view.name, view.current, Vec::from_iter(choices))
        .category(category)
}

/// Keeps a client's pickers and commands true. They come from the rows and not from the log, so they are not replayed.
pub(super) struct Panels {
    session: Session,
    commands: Vec<CommandInfo>,
    prompted: bool,
}

impl Panels {
    pub(super) fn new(session: Session) -> Self {
        Self { session, commands: Vec::new(), prompted: false }
    }

    pub(super) fn take(&mut self, event: &Event, ready: &mut Vec<SessionUpdate>) {
        match event {
            Event::Setting { key, .. }
                if self.session.ctx().all::<dyn SessionOption>().iter().any(|o| o.key() == key) =>
            {
                let Pickers { modes, options } = Pickers::of(&self.session);
                let mode =
                    modes.filter(|_| key == MODE).map(|modes| acp::CurrentModeUpdate::new(modes.current_mode_id));
                ready.extend(mode.map(SessionUpdate::CurrentModeUpdate));
                ready.push(SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(options)));
            }
            // An editor may have missed the first list, so it is sent again with the first turn.
            Event::TurnStarted if !std::mem::replace(&mut self.prompted, true) => {
                self.commands.clear();
                ready.extend(self.commands());
            }
            Event::TurnEnded { .. } => ready.extend(self.commands()),
            _ => {}
        }
    }

    /// The list of commands, if it has changed.
    pub(super) fn commands(&mut self) -> Option<SessionUpdate> {
        let mut commands: Vec<CommandInfo> = Vec::new();
        for command in self.session.ctx().all::<dyn Command>().iter().map(|command| command.info()) {
            if commands.iter().all(|earlier| earlier.name != command.name) {
                commands.push(command);
            }
        }
        if commands == self.commands {
            return None;
        }
        self.commands = commands;
        let listed = self.commands.iter().map(|command| {
            let input = command.hint.as_ref().map(acp::UnstructuredCommandInput::new);
            acp::AvailableCommand::new(&command.name, &command.description)
                .input(input.map(acp::AvailableCommandInput::Unstructured))
        });
        Some(SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(listed.collect())))
    }
}
