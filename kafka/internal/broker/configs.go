package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/kafka/internal/settings"
	"github.com/streambed/streambed/log"
)

var (
	defaultConfigs = settings.Describe(log.Config{})

	errNotATopic = refuse(kerr.InvalidRequest, errors.New("only topics have configs that can be changed"))
)

type entry = kmsg.DescribeConfigsResponseResourceConfig

// describe lists the configs with the given names, or all of them.
func describe(configs map[string]string, names []string) (entries []entry) {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		e := entry{Name: name, Value: new(configs[name]), ReadOnly: !settings.Known(name), ConfigType: kmsg.ConfigTypeString}
		e.Source = kmsg.ConfigSourceDynamicTopicConfig
		if e.ReadOnly || configs[name] == defaultConfigs[name] {
			e.Source = kmsg.ConfigSourceDefaultConfig
			e.IsDefault = true
		}
		entries = append(entries, e)
	}
	return entries
}

func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) {
	identity := func(r kmsg.DescribeConfigsRequestResource) string {
		return fmt.Sprint(r.ResourceType, " ", r.ResourceName)
	}
	for _, asked := range distinct(req.Resources, identity) {
		configs, err := c.configsOf(asked.ResourceType, asked.ResourceName)
		answer := kmsg.DescribeConfigsResponseResource{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, Configs: describe(configs, asked.ConfigNames),
		}
		for i, e := range answer.Configs {
			if req.IncludeSynonyms {
				answer.Configs[i].ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
					{Name: e.Name, Value: e.Value, Source: e.Source},
				}
			}
		}
		answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err, kerr.InvalidTopicException)
		resp.Resources = append(resp.Resources, answer)
	}
}

func (c *call) configsOf(kind kmsg.ConfigResourceType, name string) (map[string]string, error) {
	switch {
	case kind == kmsg.ConfigResourceTypeBroker && name == "": // what was set for all brokers
		return nil, nil
	case kind == kmsg.ConfigResourceTypeBroker && name == strconv.Itoa(nodeID):
		defaults := c.Defaults.WithDefaults()
		return map[string]string{
			"auto.create.topics.enable": strconv.FormatBool(c.AutoCreate), "num.partitions": strconv.Itoa(defaults.Partitions),
			"message.max.bytes": strconv.Itoa(defaults.MaxRecordBytes), "socket.request.max.bytes": strconv.Itoa(c.MaxRequestBytes),
			"default.replication.factor": "1", "delete.topic.enable": "true", "broker.id": name,
		}, nil
	case kind != kmsg.ConfigResourceTypeTopic:
		return nil, refuse(kerr.InvalidRequest, fmt.Errorf("only topics and broker %d have configs", nodeID))
	}
	t, err := c.db.Log().Topic(name)
	if err != nil {
		return nil, err
	}
	configs := settings.Describe(t.Config())
	if key, value := t.Codecs(); key != "" {
		configs[settings.KeyCodec] = key
		configs[settings.ValueCodec] = value
	}
	return configs, nil
}

// alterConfigs replaces all of a topic's configs, so those left out go back to their
// defaults. Whether keys are indexed can never change.
func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) {
	for _, asked := range req.Resources {
		configs := map[string]string{}
		for _, e := range asked.Configs {
			if e.Value != nil && e.Name != settings.KeyCodec && e.Name != settings.ValueCodec { // Tools send back all that they read.
				configs[e.Name] = *e.Value
			}
		}
		err := errNotATopic
		if asked.ResourceType == kmsg.ConfigResourceTypeTopic {
			err = c.configure(asked.ResourceName, req.ValidateOnly, func(have log.Config) (log.Config, error) {
				return c.applyConfigs(log.Config{Partitions: have.Partitions, IndexKeys: have.IndexKeys}, configs)
			})
		}
		answer := kmsg.AlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err, kerr.InvalidConfig)
		resp.Resources = append(resp.Resources, answer)
	}
}

func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) {
	for _, asked := range req.Resources {
		err := errNotATopic
		if asked.ResourceType == kmsg.ConfigResourceTypeTopic {
			err = c.configure(asked.ResourceName, req.ValidateOnly, func(have log.Config) (log.Config, error) {
				return c.alter(have, asked.Configs)
			})
		}
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err, kerr.InvalidConfig)
		resp.Resources = append(resp.Resources, answer)
	}
}

func (c *call) alter(have log.Config, changes []kmsg.IncrementalAlterConfigsRequestResourceConfig) (log.Config, error) {
	present := settings.Describe(have)
	configs := map[string]string{}
	for _, e := range changes {
		switch {
		case e.Op == kmsg.IncrementalAlterConfigOpDelete:
			configs[e.Name] = settings.Default(e.Name)
		case e.Value == nil:
			return have, errs.New(errs.Invalid, "the config %.100q is given no value", e.Name)
		case e.Op == kmsg.IncrementalAlterConfigOpSet:
			configs[e.Name] = *e.Value
		case e.Op == kmsg.IncrementalAlterConfigOpAppend:
			configs[e.Name] = present[e.Name] + "," + *e.Value
		case e.Op == kmsg.IncrementalAlterConfigOpSubtract:
			gone := strings.Split(*e.Value, ",")
			kept := slices.DeleteFunc(strings.Split(present[e.Name], ","), func(s string) bool { return slices.Contains(gone, s) })
			configs[e.Name] = strings.Join(kept, ",")
		default:
			return have, refuse(kerr.InvalidRequest, fmt.Errorf("%d is no operation on a config", e.Op))
		}
	}
	return c.applyConfigs(have, configs)
}

// applyConfigs is settings.Apply for this database.
func (c *call) applyConfigs(have log.Config, configs map[string]string) (log.Config, error) {
	if err := settings.NeedsSyncs(configs); err != nil && c.db.Store().Buffered() {
		return have, err
	}
	return settings.Apply(have, configs)
}
