version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    gocritic:
      enabled-tags:
        - diagnostic
      disabled-tags:
        - style
      disabled-checks:
        - commentedOutCode # It takes formulas and layouts in comments for code.
        - dupSubExpr # It and the next misfire on the code that cgo generates.
        - uncheckedInlineErr
        - sloppyReassign # Its advice shadows named results.
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments:
            - disableStutteringCheck
        - name: package-comments
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
