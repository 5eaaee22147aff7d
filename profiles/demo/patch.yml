rows:
  - id: workspace
    plugin: Terret::Demo
    config:
      notice: This is a demo. The model is scripted, and works in a temporary copy of an example project.
      task: The tests fail. Find out why, and fix it.
      files:
        calendar.sh: |
          # Succeeds if the year is a leap year.
          is_leap() {
            [ $(($1 % 4)) -eq 0 ] && [ $(($1 % 100)) -ne 0 ]
          }

          # Prints the number of days in the year.
          days_in() {
            if is_leap "$1"; then echo 366; else echo 365; fi
          }
        test.sh: |
          . ./calendar.sh
          failed=0
          for example in 2023:365 2024:366 1900:365 2000:366; do
            year=${example%:*} expected=${example#*:}
            if [ "$(days_in "$year")" != "$expected" ]; then
              echo "FAIL: $year has $expected days, not $(days_in "$year")"
              failed=$((failed + 1))
            fi
          done
          echo "$((4 - failed)) passed, $failed failed"
          [ "$failed" -eq 0 ]

  - id: sandbox
    plugin: Terret::Sandbox::Native
    config: {}

  - id: titles
    disabled: true

  - id: models
    plugin: Terret::Models::Scripted
    config:
      replies:
        - say: I will run the tests first.
          calls:
            - { tool: Bash, arguments: { command: sh test.sh } }
        - say: Only the year 2000 is wrong, so the fault is in the rule for leap years.
          calls:
            - { tool: Grep, arguments: { pattern: is_leap } }
            - { tool: Read, arguments: { file_path: calendar.sh } }
        - say: It leaves out every century, but one in four is a leap year.
          calls:
            - tool: Edit
              arguments:
                file_path: calendar.sh
                old_string: "[ $(($1 % 100)) -ne 0 ]"
                new_string: "[ $(($1 % 100)) -ne 0 ] || [ $(($1 % 400)) -eq 0 ]"
            - { tool: Bash, arguments: { command: sh test.sh } }
        - say: "Fixed `is_leap` in calendar.sh: a year that 400 divides is a leap year. (This answer is scripted.)"
