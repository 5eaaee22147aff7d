//! Tells git's settings that only describe a repository from all the rest.

use terret_core::git::{Setting, config_lines, settings};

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

/// `text`, without the settings that are neither harmless nor already in `trusted`.
pub(super) fn made_harmless(text: &str, trusted: &str) -> String {
    let trusted: Vec<_> = settings(trusted).filter(|setting| !setting.name.is_empty()).collect();
    let stays = |setting: &Setting| HARMLESS.contains(&&*setting.name) || trusted.contains(setting);
    config_lines(text).filter(|(_, setting)| setting.as_ref().is_none_or(stays)).map(|(line, _)| line).collect()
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
