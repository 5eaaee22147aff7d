//! Tells the commands that cannot change the bash which runs them.

/// Bash's keywords and builtins, as far as they are spelt like programs, less those that only print or succeed.
#[rustfmt::skip]
const OWN_WORDS: &[&str] = &[
    ".", "alias", "bg", "bind", "break", "builtin", "caller", "case", "cd", "command", "compgen", "complete", "compopt",
    "continue", "coproc", "declare", "dirs", "disown", "do", "done", "elif", "else", "enable", "esac", "eval", "exec",
    "exit", "export", "fc", "fg", "fi", "for", "function", "getopts", "hash", "help", "history", "if", "in", "jobs",
    "kill", "let", "local", "logout", "mapfile", "popd", "printf", "pushd", "read", "readarray", "readonly", "return",
    "select", "set", "shift", "shopt", "source", "suspend", "test", "then", "time", "times", "trap", "type", "typeset",
    "ulimit", "umask", "unalias", "unset", "until", "wait", "while",
];

/// Whether it only runs programs that it names outright, with no expansion that can assign. It need not parse: a
/// separator in quotes only adds a word that must pass for a program.
pub(super) fn is_plain(command: &str) -> bool {
    // The `$` stays, as what a substitution prints could otherwise be taken for a program's name.
    let command = command.replace("$(", "$;");
    let is_program = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte)) && !OWN_WORDS.contains(&word)
    };
    let mut first_words = command
        .split([';', '&', '|', '\n'])
        .filter_map(|part| part.split([' ', '\t', ')']).find(|word| !word.is_empty()));
    !command.contains(['(', '{']) && !command.contains("$[") && first_words.all(is_program)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use terret_testkit::Fuzz;

    use super::*;

    #[test]
    fn everyday_commands_are_plain() {
        for command in ["cargo test 2>&1 | tail -n 20", "git add -A && git commit -m 'a b'", "echo \"$(pwd)/$X\" >f"] {
            assert!(is_plain(command), "{command}");
        }
    }

    #[test]
    fn a_computed_name_is_not() {
        for command in ["$(echo cd a)", "c$(true)d ..", "`echo cd`", "$CD a", "echo; \"cd\" a"] {
            assert!(!is_plain(command), "{command}");
        }
    }

    #[test]
    fn bash_has_no_other_word_of_its_own() {
        let listed = Command::new("bash").args(["-c", "compgen -b -k"]).output().unwrap().stdout;
        let mut plain: Vec<_> = str::from_utf8(&listed).unwrap().lines().filter(|word| is_plain(word)).collect();
        plain.sort_unstable();
        assert_eq!(plain, ["echo", "false", "pwd", "true"]);
    }

    #[test]
    fn a_plain_command_leaves_bash_as_it_was() {
        #[rustfmt::skip]
        const PIECES: &[&str] = &[
            "echo ", "echo ", "true", " ", " ", ";", "&&", "|", "\n", "\\\n", "\\", "'", "\"", "`", "(", ")", "$(", "$", "{",
            "}", "[", "]", "#", "!", "<<", ">&", "2", "x", "=", "x=1", "cd ..", "c", "d ..", "set -f", "f()", "$[x=1]", "$(echo cd ..)",
        ];
        let script = r#"PATH=/nonexistent; state() { echo "$PWD ${x-} $- $(declare -F)"; }
                        before=$(state); eval "$1" >/dev/null; wait; [ "$(state)" = "$before" ] || exit 99"#;
        let (folder, mut tried) = (tempfile::tempdir().unwrap(), 0);
        for command in Fuzz::cases(1500).map(|mut fuzz| fuzz.join(PIECES, 6)).filter(|command| is_plain(command)) {
            let mut bash = Command::new("bash");
            bash.args(["-c", script, "bash", &command]).current_dir(&folder).stdin(Stdio::null());
            assert_ne!(bash.output().unwrap().status.code(), Some(99), "{command:?}");
            tried += 1;
        }
        assert!(tried > 100, "only {tried} commands were tried");
    }
}
