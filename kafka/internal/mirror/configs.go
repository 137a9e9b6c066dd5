package mirror

import (
	"context"
	"errors"
	"maps"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
)

// configsOf returns a topic's configs.
func configsOf(ctx context.Context, admin *kadm.Client, topic string) (map[string]string, error) {
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	var configs map[string]string
	if err == nil && len(described) > 0 {
		configs = configValues(described[0])
		err = described[0].Err
	}
	return configs, clusterError(needs(err, "DescribeConfigs on topic "+topic), "reading the configs of topic %s", topic)
}

func configValues(resource kadm.ResourceConfig) map[string]string {
	configs := map[string]string{}
	for _, c := range resource.Configs {
		configs[c.Key] = c.MaybeValue()
	}
	return configs
}

// describe returns the declaration of a topic's copy. If the source's configs may not be read,
// known is false and the copy keeps everything.
func (p *pull) describe(ctx context.Context, source remoteTopic) (d topiclog.Declaration, known bool, _ error) {
	configs, err := configsOf(ctx, p.admin, source.name)
	known = !errors.Is(err, kerr.TopicAuthorizationFailed)
	if !known {
		p.DB.Logger().Warn("a pull cannot read its source's settings, so a new copy keeps every record", "error", err)
		configs = map[string]string{cleanupPolicy: ""}
	} else if err != nil {
		return d, false, err
	}
	d, err = declaration(source, configs)
	return d, known, err
}

func declaration(source remoteTopic, all map[string]string) (d topiclog.Declaration, err error) {
	configs := maps.Clone(all)
	d = topiclog.Declaration{Name: source.name, KeyCodec: configs[settings.KeyCodec], ValueCodec: configs[settings.ValueCodec]}
	if _, ours := configs[settings.IndexKeys]; !ours {
		delete(configs, maxMessageBytes) // which Kafka applies after compression
	}
	if policy, ok := configs[cleanupPolicy]; ok && policy == "" { // with none, Kafka keeps everything
		configs[cleanupPolicy] = "delete"
		configs["retention.ms"] = "-1"
		configs["retention.bytes"] = "-1"
	}
	delete(configs, "min.insync.replicas")
	maps.DeleteFunc(configs, func(name, _ string) bool { return !settings.Known(name) })
	d.Config, err = settings.Apply(log.Config{Partitions: len(source.leaders)}, configs)
	return d, err
}

// followConfigs has each copy keep at least what its source keeps now.
func (p *pull) followConfigs(ctx context.Context) error {
	if len(p.described) == 0 {
		return nil
	}
	described, err := p.admin.DescribeTopicConfigs(ctx, p.described...)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return errChanged // the next session finds out for which topic
	} else if err != nil {
		return clusterError(err, "reading the topics' configs")
	}
	for _, resource := range described {
		source, ok := p.layout.topic(resource.Name)
		if !ok || resource.Err != nil { // The layout shows whether the topic is gone.
			continue
		}
		d, err := declaration(source, configValues(resource))
		if err == nil {
			err = p.copies[source.name].KeepAsMuchAs(ctx, d.Config)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
