package layout

// ExpiryEntry returns the key, from its part on, that schedules the removal of a row of a store
// whose rows expire. It is given the row's time and its stored key.
func (s Settings) ExpiryEntry(rowTime int64, key []byte) []byte {
	return append(AppendInt([]byte{PartExpiry}, rowTime+s.ExpiryMillis), key...)
}
