// Package jvm runs Java programs with Apache Kafka's jars, and a real Kafka broker. Maven
// fetches the jars that pom.xml names. Their list and the compiled programs are kept in
// the user's cache.
package jvm
