// Package java tests the Kafka listener with Apache Kafka's own client, tools and Connect.
package java
