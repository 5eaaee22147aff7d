# The base bundle: the first layer of every profile. `trt dump-config` shows what a profile makes of it.
# Row order is the order of hooks (the first is outermost), guards, prompt sections and tools.
name: terret

settings:
  workspace: [] # with no folder, every file operation is denied
  model: {}
  providers: {}

rows:
  # The log
  - id: store
    plugin: Terret::Store::SQLite
  - id: sessions
    plugin: Terret::Sessions
  - id: redactor
    plugin: Terret::Redactor

  # The prompt
  - id: prompt
    plugin: Terret::Prompt

  # What an agent can reach
  - id: workspace
    plugin: Terret::Workspace
    config:
      roots: !setting workspace
  - id: fs
    plugin: Terret::Fs::Local
  - id: sandbox
    plugin: Terret::Sandbox::Docker
    config:
      image: buildpack-deps:bookworm
      network: none

  # Policy
  - id: allow_list
    plugin: Terret::AllowList
    config:
      patterns:
        - Read
        - Write
        - Edit
        - Glob
        - Grep
        - Bash
        - WebFetch
        - Task
        - TodoWrite
        - AskUserQuestion
        - ExitPlanMode
        - job_start
        - job_collect
        - job_stop
        - terminal_open
        - terminal_input
        - terminal_read
        - terminal_close
  - id: approvals
    plugin: Terret::Approvals
    disabled: true

  # Around a turn
  - id: commands
    plugin: Terret::Commands
  - id: modes
    plugin: Terret::Modes
  - id: images
    plugin: Terret::Images
  - id: titles
    plugin: Terret::Titles
  - id: undo
    plugin: Terret::Project::Undo
  - id: instructions
    plugin: Terret::Project::Instructions
  - id: skills
    plugin: Terret::Project::Skills
  - id: project_commands
    plugin: Terret::Project::Commands
  - id: hooks
    plugin: Terret::Project::Hooks

  # Around a step and its request
  - id: budget
    plugin: Terret::Budget
  - id: stalls
    plugin: Terret::Stalls
  - id: compaction
    plugin: Terret::Compaction
  - id: retry
    plugin: Terret::Retry
  - id: models
    plugin: Terret::Models
    config:
      model: !setting model
      providers: !setting providers
  - id: loop
    plugin: Terret::Loop
    config:
      max_steps: 500

  # Tools
  - id: std_files
    plugin: Terret::Std::Files
  - id: std_search
    plugin: Terret::Std::Search
  - id: std_bash
    plugin: Terret::Std::Bash
  - id: std_jobs
    plugin: Terret::Std::Jobs
  - id: std_terminals
    plugin: Terret::Std::Terminals
  - id: std_web_fetch
    plugin: Terret::Std::WebFetch
    config:
      allow: []
      deny: []
  - id: std_task
    plugin: Terret::Std::Task
  - id: std_todo
    plugin: Terret::Std::Todo
  - id: std_ask
    plugin: Terret::Std::Ask
  - id: mcp
    plugin: Terret::MCP
