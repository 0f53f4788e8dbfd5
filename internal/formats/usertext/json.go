package usertext

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ExplainJSON words a decoding error without Go's type names.
func ExplainJSON(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the key %q cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is damaged or cut short (%w): download it again", err)
	}
	return err
}
