//! Terret rows about the project: instructions, skills, commands, hooks and undo.
