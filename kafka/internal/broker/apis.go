package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/engine/transaction"
	"github.com/streambed/streambed/internal/ground/batch"
	"github.com/streambed/streambed/internal/ground/errs"
)

// An api is one kind of request, in the versions that are served.
type api struct {
	min, max    int16 // max is -1 if no version is
	beforeLogin bool  // it may come before the client has logged in
	handle      func(*call) kmsg.Response
}

type apis map[int16]api

// newAPIs lists what is served. The old versions of the group calls are there because
// kafka-go sends them, and because librdkafka turns features on by them.
func newAPIs() apis {
	all := apis{}
	serve(all, 0, 4, (*call).apiVersions)
	serve(all, 0, 1, (*call).saslHandshake)
	serve(all, 0, 2, (*call).saslAuthenticate)
	for key, api := range all {
		api.beforeLogin = true
		all[key] = api
	}

	serve(all, 0, 13, (*call).metadata)
	serve(all, 0, 0, (*call).describeTopicPartitions)
	serve(all, 0, 2, (*call).describeCluster)
	serve(all, 3, 12, (*call).produce)
	serve(all, 4, 13, (*call).fetch)
	serve(all, 1, 10, (*call).listOffsets)

	serve(all, 0, 6, (*call).findCoordinator)
	serve(all, 0, 9, (*call).joinGroup)
	serve(all, 0, 5, (*call).syncGroup)
	serve(all, 0, 4, (*call).heartbeat)
	serve(all, 0, 5, (*call).leaveGroup)
	serve(all, 0, 1, (*call).consumerGroupHeartbeat)
	serve(all, 0, 1, (*call).consumerGroupDescribe)
	serve(all, 1, 9, (*call).offsetCommit)
	serve(all, 1, 9, (*call).offsetFetchGroups)
	serve(all, 0, 0, (*call).offsetDelete)
	serve(all, 0, 5, (*call).listGroups)
	serve(all, 0, 5, (*call).describeGroups)
	serve(all, 0, 2, (*call).deleteGroups)

	serve(all, 0, 5, (*call).initProducerID)
	serve(all, 0, 3, (*call).addPartitionsToTxn) // later versions are between brokers
	serve(all, 0, 4, (*call).addOffsetsToTxn)
	serve(all, 0, 5, (*call).txnOffsetCommit)
	serve(all, 0, 5, (*call).endTxn)
	serve(all, 0, 2, (*call).listTransactions)
	serve(all, 0, 0, (*call).describeTransactions)
	serve(all, 0, 0, (*call).describeProducers)
	serve(all, 0, 1, (*call).writeTxnMarkers)

	serve(all, 0, 7, (*call).createTopics)
	serve(all, 0, 6, (*call).deleteTopics)
	serve(all, 0, 3, (*call).createPartitions)
	serve(all, 0, 2, (*call).deleteRecords)
	serve(all, 0, 4, (*call).describeLogDirs)
	serve(all, 0, 4, (*call).describeConfigs)
	serve(all, 0, 2, (*call).alterConfigs)
	serve(all, 0, 1, (*call).incrementalAlterConfigs)
	serveReplicas(all)
	serveSecurity(all)
	refuseTheRest(all)
	return all
}

func serve[Request kmsg.Request, Response kmsg.Response](all apis, minVersion, maxVersion int16, handle func(*call, Request, Response)) {
	var kind Request
	all[kind.Key()] = api{min: minVersion, max: maxVersion, handle: func(c *call) kmsg.Response {
		response := c.request.ResponseKind().(Response)
		handle(c, c.request.(Request), response)
		return response
	}}
}

func (c *call) apiVersions(req *kmsg.ApiVersionsRequest, resp *kmsg.ApiVersionsResponse) {
	if req.Version > c.apis[req.Key()].max {
		resp.Version = 0
		resp.ErrorCode = kerr.UnsupportedVersion.Code
	}
	c.readsSnappy = hasSnappy(req.ClientSoftwareName)
	for _, key := range slices.Sorted(maps.Keys(c.apis)) {
		offer := kmsg.ApiVersionsResponseApiKey{ApiKey: key, MinVersion: c.apis[key].min, MaxVersion: c.apis[key].max}
		if key == kmsg.Produce.Int16() {
			offer.MinVersion = 0 // as Kafka says too, or an older librdkafka stops compressing
		}
		if offer.MaxVersion >= 0 {
			resp.ApiKeys = append(resp.ApiKeys, offer)
		}
	}
	resp.FinalizedFeaturesEpoch = 0
	offerFeature(resp, "group.version", 1)       // the consumer group protocol
	offerFeature(resp, "transaction.version", 2) // a new epoch for each transaction
}

// offerFeature says that one of Kafka's features is supported and in use, up to a level.
func offerFeature(resp *kmsg.ApiVersionsResponse, name string, level int16) {
	supported := kmsg.ApiVersionsResponseSupportedFeature{Name: name, MaxVersion: level}
	if resp.Version < 4 {
		supported.MinVersion = 1 // Older clients refuse 0.
	}
	resp.SupportedFeatures = append(resp.SupportedFeatures, supported)
	resp.FinalizedFeatures = append(resp.FinalizedFeatures,
		kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: level, MaxVersionLevel: level})
}

// A refusal is an error with the protocol's code for it.
type refusal struct {
	code *kerr.Error
	error
}

func (r refusal) Unwrap() error { return r.code }

func refuse(code *kerr.Error, cause error) error { return refusal{code, cause} }

// codes has the protocol's error for each kind of the database's.
var codes = []struct {
	kind error
	code *kerr.Error
}{
	{errs.NotFound, kerr.UnknownTopicOrPartition},
	{errs.TopicExists, kerr.TopicAlreadyExists},
	{errs.Trimmed, kerr.OffsetOutOfRange},
	{errs.TooLarge, kerr.MessageTooLarge},
	{topiclog.ErrTime, kerr.InvalidTimestamp},
	{errs.InUse, kerr.NonEmptyGroup},
	{errs.ReadOnly, kerr.PolicyViolation},
	{errs.Corrupt, kerr.CorruptMessage},
	{batch.ErrChecksum, kerr.CorruptMessage}, // which producers send again
	{batch.ErrMalformed, kerr.InvalidRecord}, // which they do not
	{transaction.ErrFenced, kerr.InvalidProducerEpoch},
	{transaction.ErrUnknownProducer, kerr.InvalidProducerIDMapping},
	{transaction.ErrState, kerr.InvalidTxnState},
	{transaction.ErrTimeout, kerr.InvalidTransactionTimeout},
	{transaction.ErrFull, kerr.PolicyViolation},
	{transaction.ErrSendAgain, kerr.NotEnoughReplicas}, // after which every producer does
	{errs.Closed, kerr.BrokerNotAvailable},
	{context.Canceled, kerr.RequestTimedOut},
}

// code returns the protocol's code for err. Each request has its own for invalid input.
func code(err error, invalid *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Code
	}
	if errors.Is(err, errs.Invalid) {
		return invalid.Code
	}
	for _, c := range codes {
		if errors.Is(err, c.kind) {
			return c.code.Code
		}
	}
	return kerr.KafkaStorageError.Code
}

// codeAndMessage is code, with a message for the responses that can carry one.
func codeAndMessage(err error, invalid *kerr.Error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	return code(err, invalid), new(errs.Bare(err).Error())
}

// distinct drops the repeats from a request's list, each of which would get an answer
// far larger than itself.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeat := seen[key(item)]
		seen[key(item)] = true
		return repeat
	})
}

func itself[T any](v T) T { return v }
