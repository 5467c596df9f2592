version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        helpers:
          files: ["**/internal/base/**"]
          list-mode: lax
          allow: [github.com/rota/rota/internal/base]
          deny:
            - pkg: github.com/rota/rota
              desc: helpers must not import the layers above them
    errcheck:
      # A failed write to a terminal or a client, or a failed close of something
      # already finished with, leaves nothing to do.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*os.File).Close
    revive:
      enable-default-rules: true
      rules:
        - name: unused-parameter
          disabled: true
  exclusions:
    rules:
      - linters: [errcheck]
        source: "defer .*Close\\(\\)"
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
