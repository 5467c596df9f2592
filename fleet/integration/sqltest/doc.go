// Package sqltest tests package sqlstore on real databases, through their drivers.
package sqltest
