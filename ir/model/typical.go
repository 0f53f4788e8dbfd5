package model

// TypicalTokens is the length of the prompt, and of the answer, in the request that estimates describe and
// placement serves. Qualcomm's published figures have it too.
const TypicalTokens = 128

// TypicalPrompt is TypicalTokens, or half of a context that is too short for that request.
func TypicalPrompt(context int) int { return min(TypicalTokens, max(context/2, 1)) }
