//! Reads git's config format, far enough to tell settings that only describe a repository from all the rest.

/// What `init`, `clone`, `remote`, `branch` and `submodule` write, and who is committing. None names a program.
const HARMLESS: &[&str] = &[
    "branch.merge",
    "branch.rebase",
    "branch.remote",
    "commit.gpgsign",
    "core.autocrlf",
    "core.bare",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.precomposeunicode",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "core.worktree",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "pull.rebase",
    "remote.fetch",
    "remote.partialclonefilter",
    "remote.promisor",
    "remote.tagopt",
    "remote.url",
    "submodule.active",
    "submodule.url",
    "user.email",
    "user.name",
];

#[derive(PartialEq)]
pub(super) struct Setting {
    /// `section.key` in lower case, without the subsection.
    pub name: String,
    pub value: String,
}

/// Each line, and the setting that it makes, if any. What is not plainly written has no name.
fn lines(text: &str) -> impl Iterator<Item = (&str, Option<Setting>)> {
    let mut section = String::new();
    text.split_inclusive('\n').map(move |whole| {
        let line = whole.trim_start_matches('\u{feff}').trim();
        let unclear = || Some(Setting { name: String::new(), value: line.into() });
        if line.is_empty() || line.starts_with(['#', ';']) {
            return (whole, None);
        }
        if let Some(header) = line.strip_prefix('[') {
            let plain = header.strip_suffix(']').filter(|inside| !inside.contains([']', '\\']));
            section = plain.and_then(|inside| inside.split([' ', '.']).next()).unwrap_or_default().to_ascii_lowercase();
            return (whole, if plain.is_some() { None } else { unclear() });
        }
        if line.ends_with('\\') {
            section.clear();
            return (whole, unclear());
        }
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        let name = format!("{section}.{}", key.trim().to_ascii_lowercase());
        (whole, Some(Setting { name, value: value.trim().trim_matches('"').into() }))
    })
}

pub(super) fn parse(text: &str) -> std::vec::IntoIter<Setting> {
    lines(text).filter_map(|(_, setting)| setting).collect::<Vec<_>>().into_iter()
}

/// `text`, without the settings that are neither harmless nor already in `trusted`.
pub(super) fn made_harmless(text: &str, trusted: &str) -> String {
    let trusted: Vec<_> = parse(trusted).filter(|setting| !setting.name.is_empty()).collect();
    let stays = |setting: &Setting| HARMLESS.contains(&&*setting.name) || trusted.contains(setting);
    lines(text).filter(|(_, setting)| setting.as_ref().is_none_or(stays)).map(|(line, _)| line).collect()
}

#[cfg(test)]
mod tests {
    use super::made_harmless;

    #[test]
    fn only_descriptions_and_the_users_own_settings_stay() {
        let cases = [
            ("[core]\r\n\tbare = false\r\n\tPager = x\r\n", "[core]\r\n\tbare = false\r\n"),
            ("[remote \"a\"]\nurl = u\nuploadpack = x\n", "[remote \"a\"]\nurl = u\n"),
            ("[user]\n[core] pager = x\nname = y\n", "[user]\n"),
            ("[user]\nname = a\\\n[core]\npager = x\n", "[user]\n[core]\n"),
            ("[alias]\nst = status\nco = !x\n", "[alias]\nst = status\n"),
        ];
        for (text, expected) in cases {
            assert_eq!(made_harmless(text, "[alias]\nst = status\n"), expected);
        }
    }
}
