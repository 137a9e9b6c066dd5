package nexmark

var analyticsQueries []Query
