package target

// Rates are the speeds that the cost model assumes. A target file gives them under "rates".
type Rates struct{}
