rows:
  # Commands run in the operating system's own sandbox, with no network.
  - id: sandbox
    plugin: Terret::Sandbox::Native
    config:
      network: none

  # The standard tools, and those of any MCP server.
  - id: allow_list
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
        - mcp__*

  # You are asked only about what the sandbox and the workspace do not contain.
  - id: approvals
    disabled: false
    config:
      mode: auto

  # An editor can drive it, and can point one session at another base URL.
  - id: acp
    plugin: Terret::ACP::Service
    config:
      allow_base_url: true
    after: loop
