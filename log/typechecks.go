package log

type typeChecks struct{}
