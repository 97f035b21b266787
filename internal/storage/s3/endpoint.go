package s3

import "github.com/aws/aws-sdk-go-v2/aws"

// Endpoint returns the URL of the store, or "" for AWS.
func (s service) Endpoint() string {
	client, err := s.clients.configured()
	if err != nil {
		return ""
	}
	return aws.ToString(client.Options().BaseEndpoint)
}
