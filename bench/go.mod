module github.com/rota/rota/bench

go 1.26

require (
	github.com/bwmarrin/snowflake v0.3.0
	github.com/go-kit/kit v0.13.0
	github.com/rota/rota v0.0.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/go-kit/log v0.2.0 // indirect
	github.com/go-logfmt/logfmt v0.5.1 // indirect
)

replace github.com/rota/rota => ../
