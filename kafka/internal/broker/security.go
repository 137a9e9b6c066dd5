package broker

import (
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// There are no ACLs, quotas or delegation tokens, and the users are fixed. The requests about
// them are advertised all the same, as by a Kafka that has them turned off, so that a tool
// can show why it was refused.
var (
	errNoACLs     = refuse(kerr.SecurityDisabled, errors.New("there are no ACLs: whoever is let in may do everything"))
	errNoQuotas   = refuse(kerr.InvalidRequest, errors.New("there are no quotas: the listener's limits apply to all clients together"))
	errFixedUsers = refuse(kerr.InvalidRequest, errors.New("users cannot be changed by a client: they are given to the listener when it starts"))
	errNoSuchUser = refuse(kerr.ResourceNotFound, errors.New("there is no such user"))
)

func serveSecurity(all apis) {
	serve(all, 0, 3, (*call).describeACLs)
	serve(all, 0, 3, (*call).createACLs)
	serve(all, 0, 3, (*call).deleteACLs)
	serve(all, 0, 1, func(*call, *kmsg.DescribeClientQuotasRequest, *kmsg.DescribeClientQuotasResponse) {})
	serve(all, 0, 1, (*call).alterClientQuotas)
	serve(all, 0, 0, (*call).describeUsers)
	serve(all, 0, 0, (*call).alterUsers)

	noTokens := kerr.DelegationTokenAuthDisabled.Code
	serve(all, 0, 3, func(_ *call, _ *kmsg.CreateDelegationTokenRequest, resp *kmsg.CreateDelegationTokenResponse) {
		resp.ErrorCode = noTokens
	})
	serve(all, 0, 2, func(_ *call, _ *kmsg.RenewDelegationTokenRequest, resp *kmsg.RenewDelegationTokenResponse) {
		resp.ErrorCode = noTokens
	})
	serve(all, 0, 2, func(_ *call, _ *kmsg.ExpireDelegationTokenRequest, resp *kmsg.ExpireDelegationTokenResponse) {
		resp.ErrorCode = noTokens
	})
	serve(all, 0, 3, func(_ *call, _ *kmsg.DescribeDelegationTokenRequest, resp *kmsg.DescribeDelegationTokenResponse) {
		resp.ErrorCode = noTokens
	})
}

func (c *call) describeACLs(_ *kmsg.DescribeACLsRequest, resp *kmsg.DescribeACLsResponse) {
	resp.ErrorCode, resp.ErrorMessage = codeAndMessage(errNoACLs, nil)
}

func (c *call) createACLs(req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse) {
	answer := make([]kmsg.CreateACLsResponseResult, 1)
	answer[0].ErrorCode, answer[0].ErrorMessage = codeAndMessage(errNoACLs, nil)
	resp.Results = slices.Repeat(answer, len(req.Creations))
}

func (c *call) deleteACLs(req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) {
	answer := make([]kmsg.DeleteACLsResponseResult, 1)
	answer[0].ErrorCode, answer[0].ErrorMessage = codeAndMessage(errNoACLs, nil)
	resp.Results = slices.Repeat(answer, len(req.Filters))
}

func (c *call) alterClientQuotas(req *kmsg.AlterClientQuotasRequest, resp *kmsg.AlterClientQuotasResponse) {
	code, message := codeAndMessage(errNoQuotas, nil)
	for _, asked := range req.Entries {
		answer := kmsg.AlterClientQuotasResponseEntry{ErrorCode: code, ErrorMessage: message}
		for _, e := range asked.Entity {
			answer.Entity = append(answer.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: e.Type, Name: e.Name})
		}
		resp.Entries = append(resp.Entries, answer)
	}
}

// describeUsers describes the users who are named, or all of them.
func (c *call) describeUsers(req *kmsg.DescribeUserSCRAMCredentialsRequest, resp *kmsg.DescribeUserSCRAMCredentialsResponse) {
	const sha256, sha512 = 1, 2
	var names []string
	for _, user := range req.Users {
		names = append(names, user.Name)
	}
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(c.Users))
	}
	for _, name := range distinct(names, itself) {
		answer := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		if _, ok := c.Users[name]; ok {
			answer.CredentialInfos = []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
				{Mechanism: sha256, Iterations: scramIterations}, {Mechanism: sha512, Iterations: scramIterations},
			}
		} else {
			answer.ErrorCode, answer.ErrorMessage = codeAndMessage(errNoSuchUser, nil)
		}
		resp.Results = append(resp.Results, answer)
	}
}

func (c *call) alterUsers(req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse) {
	var names []string
	for _, deletion := range req.Deletions {
		names = append(names, deletion.Name)
	}
	for _, upsertion := range req.Upsertions {
		names = append(names, upsertion.Name)
	}
	code, message := codeAndMessage(errFixedUsers, nil)
	for _, name := range distinct(names, itself) {
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: name, ErrorCode: code, ErrorMessage: message})
	}
}
