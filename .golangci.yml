# Linters that find faults. Matters of taste are left to gofmt and to review.
version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell # With no locale set, British and American spellings both pass.
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert

  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      errorf: false # %v is how a dependency's error is kept out of the API.
    govet:
      enable:
        - nilness
        - unusedwrite
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
    staticcheck:
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]

  exclusions:
    rules:
      # Tests and examples may drop the error of a Close that only cleans up.
      - path: (_test\.go$|^examples/)
        linters: [errcheck]
        text: Close` is not checked
        source: (\bdefer\b|\.Cleanup\()

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
