module mxbridge-example

go 1.19
