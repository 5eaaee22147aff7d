//! The files that a package installs beside the binary.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;
use super::{Failure, terminal};
use crate::compose::schema;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum File {
    Profile,
    Patch,
}

pub(super) fn schema(file: File) -> Result<(), Failure> {
    let schema = match file {
        File::Profile => schema::of_profile()?,
        File::Patch => schema::of_patch()?,
    };
    Ok(terminal::print(format!("{schema:#}\n"))?)
}

pub(super) fn completions(shell: Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "trt", &mut script);
    Ok(terminal::print(script)?)
}

/// One page, with a section for each command.
pub(super) fn man_page() -> Result<(), Failure> {
    let (trt, mut page) = (Cli::command(), Vec::new());
    let man = Man::new(trt.clone());
    for section in
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
    {
        section(&man, &mut page)?;
    }
    describe_commands(&trt, "trt", &mut page)?;
    Ok(terminal::print(page)?)
}

fn describe_commands(parent: &clap::Command, line: &str, page: &mut Vec<u8>) -> std::io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (line, mut text) = (format!("{line} {}", command.get_name()), Vec::new());
        let man = Man::new(command.clone().bin_name(&line).disable_help_flag(true));
        for section in [Man::render_synopsis_section, Man::render_description_section, Man::render_options_section] {
            section(&man, &mut text)?;
        }
        page.extend(format!(".SH \"{}\"\n", line.to_uppercase()).bytes());
        for line in String::from_utf8_lossy(&text).lines() {
            page.extend(if line.starts_with(".SH") { ".PP" } else { line }.bytes().chain(*b"\n"));
        }
        describe_commands(command, &line, page)?;
    }
    Ok(())
}
