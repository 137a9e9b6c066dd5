// Package damagetest tests a database's files: damaged ones and their salvage, a full disk,
// the slips that operators make with directories and backups, and what an erasure leaves behind.
package damagetest
