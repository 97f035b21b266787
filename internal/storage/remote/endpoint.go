package remote

// Endpoint tells the bucket from those of the same name in other stores or accounts. It is only for hashing.
func (b *Bucket) Endpoint() string {
	service, _ := b.Connect(false) // a request reports any error
	if s, ok := service.(interface{ Endpoint() string }); ok {
		return s.Endpoint()
	}
	return b.Address
}
