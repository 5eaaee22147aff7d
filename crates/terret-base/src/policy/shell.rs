//! Splits a shell command into the parts that rules are matched against.

use tree_sitter::{Node, Parser};

/// A longer command is not parsed.
const LONGEST: usize = 64 << 10;
/// How many times `bash -c` and `eval` are opened.
const DEEPEST: u8 = 4;
/// How many words after a wrapper may begin the command that it runs.
const WRAPPER_REACH: usize = 32;

/// Syntax that only joins commands or spells words. Anything else could hide an effect, and makes a script opaque.
#[rustfmt::skip]
const PLAIN: &[&str] = &[
    "program", "list", "pipeline", "subshell", "negated_command", "redirected_statement", "comment",
    "command_name", "word", "number", "string", "string_content", "raw_string", "concatenation",
    "simple_expansion", "variable_name", "special_variable_name", "file_descriptor",
    "command_substitution", "process_substitution",
];
/// Programs that run their arguments as a command.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "builtin", "command", "doas", "env", "exec", "find", "nice", "nohup", "setsid", "stdbuf", "sudo", "time",
    "timeout", "watch", "xargs",
];
/// Programs that run their arguments as a script.
const SHELLS: &[&str] = &["bash", "dash", "eval", "sh", "zsh"];

/// What a command line would do.
#[derive(Debug, Default)]
pub(super) struct Script {
    /// Each command, assignment and redirection, as it is written. To allow the line is to allow all of these.
    pub(super) parts: Vec<String>,
    /// Each command with its disguises off: unquoted, without its folder, and out of wrappers such as `sudo`.
    pub(super) bare: Vec<String>,
    /// The parts may not be all that it does.
    pub(super) opaque: bool,
    /// It could not be parsed, so even `bare` may miss a command.
    pub(super) unreadable: bool,
}

impl Script {
    pub(super) fn parse(source: &str) -> Self {
        let mut script = Self::default();
        script.read(source, 0);
        script.opaque |= script.unreadable || script.parts.is_empty();
        script
    }

    fn read(&mut self, source: &str, depth: u8) {
        let mut parser = Parser::new();
        let ready = source.len() <= LONGEST
            && depth <= DEEPEST
            && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let Some(tree) = ready.then(|| parser.parse(source, None)).flatten() else {
            self.unreadable = true;
            return;
        };
        self.unreadable |= tree.root_node().has_error();
        // Bash and the grammar disagree about which of these separate words.
        self.opaque |=
            source.contains(|c: char| (c.is_whitespace() || c.is_control()) && !matches!(c, ' ' | '\t' | '\n'));
        self.opaque |= source.contains("\\\n");
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            self.visit(node, source, depth);
            pending.extend(children(node).into_iter().rev());
        }
    }

    fn visit(&mut self, node: Node<'_>, source: &str, depth: u8) {
        let text = |node: Node<'_>| source.get(node.byte_range()).unwrap_or_default();
        let in_command = node.parent().is_some_and(|parent| parent.kind() == "command");
        self.unreadable |= joins_lines(node, source);
        match node.kind() {
            "command" => {
                let words: Vec<_> = children(node).into_iter().filter(|word| word.kind() != "file_redirect").collect();
                self.parts.push(words.iter().map(|word| text(*word)).collect::<Vec<_>>().join(" "));
                let spoken = words.iter().filter(|word| word.kind() != "variable_assignment");
                self.undisguise(&spoken.map(|word| unquote(text(*word))).collect::<Vec<_>>(), depth);
            }
            "variable_assignment" if in_command => {}
            "variable_assignment" | "declaration_command" | "unset_command" => self.parts.push(text(node).into()),
            "file_redirect" if is_harmless(text(node)) => {}
            "file_redirect" => {
                // The grammar takes arguments that follow a redirection to be part of it.
                self.opaque |= node.children_by_field_name("destination", &mut node.walk()).count() > 1;
                self.parts.push(text(node).into());
            }
            "word" | "string_content" => self.opaque |= text(node).contains(['`', '$']),
            kind => self.opaque |= !PLAIN.contains(&kind),
        }
    }

    fn undisguise(&mut self, words: &[String], depth: u8) {
        let program = |word: &str| word.rsplit('/').next().unwrap_or_default().to_owned();
        let wrapped = words.first().is_some_and(|first| WRAPPERS.contains(&program(first).as_str()));
        for start in 0..words.len().min(if wrapped { WRAPPER_REACH } else { 1 }) {
            let (name, arguments) = (program(&words[start]), &words[start + 1..]);
            self.bare.push(std::iter::once(&name).chain(arguments).cloned().collect::<Vec<_>>().join(" "));
            if SHELLS.contains(&name.as_str()) {
                let inner = arguments.iter().skip_while(|word| word.starts_with('-')).cloned().collect::<Vec<_>>();
                let mut script = Self::default();
                script.read(&inner.join(" "), depth + 1);
                self.bare.append(&mut script.bare);
                self.unreadable |= script.unreadable;
                return;
            }
        }
    }
}

/// The grammar can take a line that begins with a backslash for more words of the line before. Bash runs it.
fn joins_lines(node: Node<'_>, source: &str) -> bool {
    let breaks = |range| source.get(range).is_none_or(|text: &str| text.replace("\\\n", "").contains('\n'));
    match node.kind() {
        "word" => breaks(node.byte_range()),
        "command" | "concatenation" | "declaration_command" | "file_redirect" | "unset_command" => {
            let parts: Vec<_> = node.children(&mut node.walk()).collect();
            parts.windows(2).any(|pair| breaks(pair[0].end_byte()..pair[1].start_byte()))
        }
        _ => false,
    }
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn is_harmless(redirection: &str) -> bool {
    let compact = redirection.replace(' ', "");
    matches!(compact.trim_start_matches(['1', '2', '&']), ">&1" | ">&2" | ">/dev/null" | "</dev/null")
}

fn unquote(word: &str) -> String {
    shlex::split(word).map_or_else(|| word.to_owned(), |pieces| pieces.join(" "))
}
