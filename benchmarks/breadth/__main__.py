from benchmarks.breadth.survey import main

main()
